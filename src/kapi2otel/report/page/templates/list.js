// The list of requests.

const FIELDS = ["instance", "cause", "status", "user", "impersonated_user", "client", "operation", "verb", "resource", "namespace", "name", "webhook", "lease"];
const FILTERS = ["set", "only", "among", ...FIELDS];
const SEARCHED = ["audit_id", "trace_id", "operation", "path", "name", "user", "impersonated_user", "client", "address", "webhook", "error", "detail", "instance", "status"];
const COLUMNS = [
  { field: "start", heading: "Time (UTC)", fit: "text", content: (request) => clock(request.start) },
  { field: "took", heading: "Took", fit: "number", content: (request) => tookOf(request) },
  { field: "operation", heading: "Operation", fit: "wide", content: operationOf },
  { field: "namespace", heading: "Namespace", fit: "name" },
  { field: "name", heading: "Name", fit: "name", content: (request) => request.name && element("a", { href: historyOf(request), title: "Its history" }, request.name) },
  { field: "status", heading: "Status", fit: "number", content: statusOf },
  { field: "cause", heading: "Cause", fit: "text", content: (request) => request.cause && element("span", { class: `cause ${request.cause}` }, request.cause) },
  { field: "user", heading: "User", fit: "name", content: (request) => whoOf(request) },
  { field: "client", heading: "Client", fit: "name" },
  { field: "instance", heading: "Replica", fit: "name" },
];
const HAS_REPLICAS = requests.some((request) => request.instance !== requests[0].instance);
const PAGE = 200;
const MOST_PRINTED = 2000;
const MOST_USERS = 5;
// The filters whose requests were counted in the whole input.
const COUNTED = Object.entries(data.totals).map(([hash, total]) => ({ filters: stateAt(hash), total }));

const linkTo = (request) => address({ view: "request", id: request.id });
const placeOf = (request) => [request.file, request.line, request.column].filter(Boolean).join(":");
const tookOf = (request) => (is(request, "unended") ? "never ended" : length(request.took));
const briefly = (user) => user.replace(/^system:serviceaccount:(kube-system:)?/, "");
const whoOf = (request) => [request.user, request.impersonated_user].filter(Boolean).map(briefly).join(" as ");
// A namespace is in itself, except as it is created.
const homeOf = ({ resource, namespace }) => (resource === "namespaces" ? "" : namespace);
const objectOf = (request) => `${request.resource}/${request.name}${homeOf(request) ? ` in ${request.namespace}` : ""}`;
const historyOf = (request) => address({ view: "requests", resource: request.resource, namespace: homeOf(request), name: request.name });
// An id is pasted with its key, as in audit-id:ID or "auditID":"ID".
const searchWords = (state) => (state.q ?? "").toLowerCase().replace(/\b(audit|trace)[-_]?id\\?"?\s*[:=]/g, " ").split(/[\s"'`“”,\\]+/).filter(Boolean);

// Go puts the first cause of an error last.
const endOf = (error) => (error.length > 120 ? `… ${error.slice(-120).replace(/^\S* /, "")}` : error);

function operationOf(request) {
  const detail = request.detail && element("div", { class: "quiet" }, request.detail);
  const error = request.error && element("div", { class: "error" }, endOf(request.error));
  return element("div", {}, element("a", { href: linkTo(request) }, request.operation || "Request"), detail, error);
}

function statusOf(request) {
  return is(request, "failed") ? element("span", { class: "error" }, request.status || "failed") : request.status || "–";
}

function passes(request, field, value) {
  if (field === "set") return request.sets.includes(value);
  if (field === "only" || field === "among") return is(request, value);
  return field === "webhook" ? request.webhook.includes(value) : (request[field] || NONE) === value;
}

function matching(state) {
  const [from, to] = timesOf(state);
  const [fields, words] = [FILTERS.filter((field) => state[field]), searchWords(state)];
  const textOf = (request) => (request.text ??= [...SEARCHED.map((field) => request[field]), placeOf(request)].join(" ").toLowerCase());
  return requests.filter((request) =>
    (request.isListed || state.set) && request.start + request.took >= (from || 0) && request.start <= (to || Infinity)
    && fields.every((field) => passes(request, field, state[field]))
    && words.every((word) => textOf(request).includes(word)));
}

// Returns how many requests of the input pass these filters, if the page knows that.
function totalOf(state, found) {
  const wider = COUNTED.filter(({ filters }) => filters.set === state.set && FILTERS.every((field) => !filters[field] || filters[field] === state[field]));
  const same = wider.find(({ filters }) => FILTERS.every((field) => filters[field] || !state[field]));
  if (same && !timesOf(state).some(Boolean) && !searchWords(state).length) return same.total;
  // A part of a list that the page holds whole is whole too.
  return !requests.length || wider.some(({ filters, total }) => matching(filters).length === total) ? found.length : null;
}

function sentenceOn(found, total) {
  if (total === null) return `${number(found.length)} found on this page. The input may have more.`;
  if (total > found.length) return `${number(found.length)} of ${counted(total, "request")}.`;
  const [own, unended] = [found.filter((request) => !request.isOfTheApi), found.filter((request) => is(request, "unended"))];
  const notes = [own.length && `The server's own work is ${number(own.length)} of them.`, unended.length && `${number(unended.length)} had not ended when the input did.`];
  return [`${counted(total, "request")}.`, ...notes].filter(Boolean).join(" ");
}

function chipText(field, value) {
  if (field === "only" || field === "among") return data.kinds[value] ?? value;
  if (field !== "set") return `${field.replace("_", " ")}: ${value}`;
  const [kind, index] = value.split("-");
  const summary = kind === "episode" && byId(value)?.querySelector("summary");
  if (summary) return `of: ${(summary.querySelector("b") ?? summary).textContent}`;
  const mark = { change: data.changes, shift: data.shifts }[kind]?.[index];
  return `of: ${mark?.title ?? (kind === "stall" ? "one stall" : value)}`;
}

function showControls(state) {
  showTimes(byId("requests"), state);
  if (adjusted !== byId("search")) byId("search").value = state.q ?? "";
  for (const select of all("#filters select")) {
    select.value = state[select.dataset.filter] ?? "";
    if (select.selectedIndex < 0) select.value = "";
  }
  const chips = [...FILTERS.filter((field) => state[field]), ...["from", "to"].filter((field) => timeOf(state[field])), ...(state.q ? ["q"] : [])];
  byId("chips").replaceChildren(...chips.map((field) => element(
    "a", { class: "chip", href: address({ ...state, [field]: "" }), title: "Remove this filter" },
    `${chipText(field === "q" ? "search" : field, state[field])} ×`)));
}

// Counts of a sample would mislead, so `found` must be whole.
function byWhom(state, found) {
  const counts = new Map();
  for (const { user } of found) counts.set(user || NONE, (counts.get(user || NONE) ?? 0) + 1);
  if (counts.size < 2) return [];
  const most = [...counts].sort((a, b) => b[1] - a[1]).slice(0, MOST_USERS);
  const links = most.flatMap(([user, count]) => [", ", `${briefly(user)} `, element("a", { href: address({ ...state, user }) }, number(count))]);
  return ["By ", ...links.slice(1), counts.size > most.length ? `, and ${counted(counts.size - most.length, "more user")}.` : "."];
}

function byKind(state, found) {
  return Object.entries({ write: "write", failed: "failed request" }).flatMap(([only, noun]) => {
    const count = state.only ? 0 : found.filter((request) => is(request, only)).length;
    return count && count < found.length ? [" ", element("a", { href: address({ ...state, only }) }, counted(count, noun)), "."] : [];
  });
}

// A story reads in order of time. Otherwise the longest come first, but not streams, which are meant to last.
function sortInPlace(found, state) {
  const isAStory = state.set || state.name || ["failed", "5xx", "write"].includes(state.only);
  const [key, isUp] = state.sort ? [state.sort, Boolean(state.up)] : isAStory ? ["start", true] : ["took", false];
  const valueOf = (request) => (key === "took" && is(request, "unended") ? Number.MAX_VALUE : key === "user" ? whoOf(request) : request[key]);
  const compare = ["start", "took"].includes(key) ? (a, b) => a - b : collate;
  const isLast = (request) => !state.sort && !isAStory && request.isStream;
  found.sort((a, b) => isLast(a) - isLast(b) || (isUp ? 1 : -1) * compare(valueOf(a), valueOf(b)) || a.start - b.start);
  return [key, isUp];
}

function showRequests(state, shown = history.state?.shown ?? PAGE) {
  const found = matching(state);
  const [key, isUp] = sortInPlace(found, state);
  const total = totalOf(state, found);
  showControls(state);
  byId("list-title").textContent = state.name && state.resource ? `The history of ${objectOf({ namespace: "", ...state })}` : "Requests";
  byId("found").textContent = sentenceOn(found, total);
  byId("sample").hidden = total === found.length;
  byId("parts").replaceChildren(...(total === found.length ? [...byWhom(state, found), ...byKind(state, found)] : []));
  byId("offer").replaceChildren(...offerFor(state, found, total === found.length));

  const isFilled = (request, field) => (request[field] ?? "") !== "" || (field === "status" && request.error);
  const columns = COLUMNS.filter(({ field }) => (field !== "instance" || HAS_REPLICAS) && found.some((request) => isFilled(request, field)));
  byId("request-headings").replaceChildren(...columns.map(({ field, heading, fit }) => {
    const order = field === key ? { "aria-sort": isUp ? "ascending" : "descending" } : {};
    const next = address({ ...state, sort: field, up: field === key && !isUp ? "1" : "" });
    return element("th", { scope: "col", class: fit, ...order }, element("a", { href: next, id: `sort-${field}` }, heading));
  }));
  const cellOf = (request, { field, heading, fit, content }) =>
    element("td", { class: fit, "data-label": heading }, content ? content(request) : request[field]);
  const rowOf = (request) => element("tr", {}, ...columns.map((column) => cellOf(request, column)));
  byId("request-rows").replaceChildren(...found.slice(0, shown).map(rowOf));
  byId("unshown").hidden = found.length <= shown;
  byId("unshown").firstChild.textContent = `These are the first ${number(shown)} of ${number(found.length)}.`;
}

function optionsOf(field) {
  if (field === "only") {
    const kinds = Object.entries(data.kinds).filter(([kind]) => kind !== "logged" && requests.some((request) => is(request, kind)));
    return kinds.map(([kind, words]) => new Option(`Only: ${words}`, kind));
  }
  return [...new Set(requests.map((request) => request[field]).filter(Boolean))].sort(collate).map((value) => new Option(value, value));
}

function setUpList() {
  for (const select of all("#filters select")) {
    const field = select.dataset.filter;
    select.append(new Option(field === "only" ? "All requests" : `Any ${select.ariaLabel.toLowerCase()}`, ""), ...optionsOf(field));
    select.hidden = select.length === 1;
    select.addEventListener("change", () => adjust(select, { [field]: select.value }));
  }
  byId("search").addEventListener("input", (event) => adjust(event.target, { q: event.target.value }));
  byId("sample").firstChild.textContent = `The page has room for ${number(requests.length)} requests.`;
  byId("show-more").addEventListener("click", () => {
    const before = byId("request-rows").rows.length;
    history.replaceState({ ...history.state, shown: before + 5 * PAGE }, "");
    showRequests(here());
    byId("request-rows").rows[before].querySelector("a").focus();
  });
}
