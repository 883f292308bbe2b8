// Choosing the view from the address, and keeping the reader's place for Back.

const VIEWS = { overview: showOverview, requests: showRequests, request: showRequest };
let current = null;

const controls = () => all("a, button, summary, input, select", byId(current));

// It is kept with the entry of the history that is being left.
function keepPlace(left = document.activeElement) {
  history.replaceState({ ...history.state, scroll: scrollY, focus: controls().indexOf(left) }, "");
}

function go(state) {
  keepPlace();
  location.hash = address(state);
}

function route() {
  const state = here();
  const [before, focused] = [current, document.activeElement.id];
  current = Object.hasOwn(VIEWS, state.view) ? state.view : "overview";
  for (const main of all("main")) main.hidden = main.id !== current;
  byId("to-overview").toggleAttribute("aria-current", current === "overview");
  byId("to-requests").toggleAttribute("aria-current", current !== "overview");
  VIEWS[current](state);

  const episode = current === "overview" && byId(`episode-${state.episode}`);
  if (history.state?.scroll !== undefined) {
    (controls()[history.state.focus] ?? byId(current)).focus({ preventScroll: true });
    scrollTo(0, history.state.scroll);
  } else if (episode) {
    episode.open = true;
    episode.querySelector("summary").focus();
    episode.scrollIntoView({ block: "nearest" });
  } else if (current === "overview" && state.show) {
    byId("timeline").scrollIntoView();
  } else if (before && before !== current) {
    byId(current).focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (focused) {
    byId(focused)?.focus({ preventScroll: true });
  }
}

function setUpPrinting() {
  let closed = [];
  addEventListener("beforeprint", () => {
    closed = all("details:not([open])");
    for (const details of closed) details.open = true;
    if (current === "requests") showRequests(here(), MOST_PRINTED);
  });
  addEventListener("afterprint", () => {
    for (const details of closed) details.open = false;
    if (current === "requests") showRequests(here());
  });
}

// In an input of several days, a clock that is typed means the day on the screen.
function onTheShownDay(text) {
  const shown = timeOf(here().from) || timeOf(here().to);
  const needsDay = shown && /^\d\d?:/.test(text) && dateOf(FIRST) !== dateOf(LAST);
  return needsDay ? `${dateOf(shown)} ${text}` : text;
}

for (const input of all("[data-time]")) {
  input.addEventListener("change", () => go({ ...here(), episode: "", show: "", [input.dataset.time]: onTheShownDay(input.value) }));
}
for (const form of all("form")) form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("click", (event) => event.target.closest("a") && keepPlace(event.target.closest("a")), true);
addEventListener("hashchange", route);
addEventListener("resize", () => current === "overview" && drawChart(rangeOf(here())));
history.scrollRestoration = "manual";
setUpOverview();
setUpList();
setUpPrinting();
route();
