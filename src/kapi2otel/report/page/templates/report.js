// Choosing the view from the address, and keeping the reader's place for Back.

const VIEWS = { overview: showOverview, requests: showRequests, request: showRequest };
let current = null;
let adjusted = null; // the control that made the latest entry of the history

const controls = () => all("a, button, summary, input, select", byId(current));

// It is kept with the entry of the history that is being left.
function keepPlace(left = document.activeElement) {
  history.replaceState({ ...history.state, scroll: scrollY, focus: controls().indexOf(left) }, "");
}

// Setting the hash would scroll to the top, if it is empty.
function go(state) {
  keepPlace();
  adjusted = null;
  history.pushState(null, "", address(state));
  route();
}

// One use of a control is one step for Back, however many keys it took.
function adjust(control, changes) {
  const to = address({ ...here(), episode: "", show: "", ...changes });
  if (control === adjusted) {
    history.replaceState(null, "", to);
  } else {
    keepPlace();
    history.pushState(null, "", to);
  }
  adjusted = control;
  route();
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
  } else if (current === "overview" && (state.show || (!before && (state.from || state.to)))) {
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
function onTheShownDay(input) {
  const [from, to] = timesOf(here());
  const [shown, text] = [from || to, input.value];
  if (!(shown && isAClock(text) && dateOf(FIRST) !== dateOf(LAST))) return text;
  const time = timeOf(`${dateOf(shown)} ${text}`);
  const isPastMidnight = input.dataset.time === "to" && time < from && dateOf(shown) < dateOf(LAST);
  const isBeforeMidnight = input.dataset.time === "from" && time > LAST;
  return `${dateOf(shown + (isPastMidnight ? DAY : isBeforeMidnight ? -DAY : 0))} ${text}`;
}

// A time applies as soon as it is whole. Redrawing when the box is left would lose the click that left it.
for (const input of all("[data-time]")) {
  const isWhole = () => !input.value || (input.value.includes(":") && timeOf(input.value));
  const apply = () => adjust(input, { [input.dataset.time]: onTheShownDay(input) });
  input.addEventListener("input", () => isWhole() && apply());
  input.addEventListener("change", () => isWhole() || apply());
}
for (const form of all("form")) form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("click", (event) => event.target.closest("a") && keepPlace(event.target.closest("a")), true);
addEventListener("focusout", () => (adjusted = null));
addEventListener("hashchange", () => {
  adjusted = null;
  route();
});
addEventListener("resize", () => current === "overview" && drawChart(rangeOf(here())));
history.scrollRestoration = "manual";
setUpOverview();
setUpList();
setUpPrinting();
route();
