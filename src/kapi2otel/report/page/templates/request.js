// One request, with its waterfall.

function drawBar([depth, name, detail, time, cause, isPresumed, start, certainUntil, end, error]) {
  const part = (kind, from, to) => element("i", { class: kind, style: `left: ${from}%; width: ${to - from}%` });
  const label = element("span", { style: `padding-left: ${Math.min(depth, 8) * 12}px` }, name,
    detail && element("small", { class: "quiet" }, ` ${detail}`), error && element("div", { class: "error" }, error));
  const track = element("span", { class: "track" }, part("sure", start, certainUntil), end > certainUntil && part("bound", certainUntil, end));
  return element("div", { class: `span ${cause}` }, label, track,
    element("span", { class: "number" }, time), element("span", { class: "cause" }, cause + (isPresumed ? "?" : "")));
}

const waterfallOf = (request) => JSON.parse(request.bars || "[]").map(drawBar);

function showRequest(state) {
  const request = requests.find((each) => [String(each.id), each.trace_id].includes(state.id));
  if (!request) return byId("request").replaceChildren(element("h1", {}, "This page does not hold that request."));
  const link = (field, value = request[field]) => value && element("a", { href: address({ view: "requests", [field]: value }) }, value);
  const id = request.trace_id || request.audit_id;
  const facts = [
    ["Began", `${moment(request.start)} UTC`],
    ["Path", request.path],
    ["Object", request.name && element("a", { href: historyOf(request) }, `The history of ${objectOf(request)}`)],
    ["Detail", request.detail],
    ["Status", link("status")],
    ["Error", request.error && element("span", { class: "error" }, request.error)],
    ["User", link("user")],
    ["Acting as", link("impersonated_user")],
    ["Client", link("client")],
    ["From", request.address],
    ["Replica", link("instance")],
    ["Cause", link("cause")],
    ...request.webhook.map((name) => ["Webhook", link("webhook", name)]),
    ["Logged at", copyable(placeOf(request))],
    ["Audit id", request.audit_id && copyable(request.audit_id)],
    ["Trace id", request.trace_id && copyable(request.trace_id)],
    ["Jaeger", request.trace_id && data.uiUrl && element("a", { href: `${data.uiUrl}/trace/${request.trace_id}`, rel: "noreferrer" }, "Open this trace")],
    ["In a terminal", id && data.command && copyable(commandLine("show", "--id", id))],
  ].filter(([, value]) => value);
  const note = request.bars
    ? "A pale bar with ≤ means that the log gives only an upper bound, and ? that the cause is presumed. Brief spans are left out."
    : "The log does not break down its time.";
  byId("request").replaceChildren(
    element("h1", {}, `${request.operation}, ${tookOf(request)}`),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    ...waterfallOf(request),
    element("p", { class: "quiet" }, note));
}
