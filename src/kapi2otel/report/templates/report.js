// Choosing the view from the address, and wiring up the controls.

let current = null;
const scrolledTo = {};

function route() {
  const state = here();
  const view = ["requests", "request"].includes(state.view) ? state.view : "overview";
  const focused = document.activeElement.id;
  scrolledTo[current] = scrollY;
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  byId("to-overview").toggleAttribute("aria-current", view === "overview");
  byId("to-requests").toggleAttribute("aria-current", view !== "overview");
  ({ overview: drawChart, requests: showRequests, request: showRequest })[view](state);
  if (view !== current && current) {
    byId(view).focus({ preventScroll: true });
    scrollTo(0, view === "overview" ? scrolledTo.overview ?? 0 : 0);
  } else if (focused) {
    byId(focused)?.focus({ preventScroll: true });
  }
  current = view;
  const episode = view === "overview" && byId(`episode-${state.episode}`);
  if (episode) {
    episode.querySelector("details").open = true;
    episode.focus();
  }
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
  const key = (row) => row.cells[heading.cellIndex].dataset.order ?? row.cells[heading.cellIndex].textContent;
  const compare = (a, b) => (isNaN(a - b) ? a.localeCompare(b) : a - b);
  body.append(...[...body.rows].sort((a, b) => direction * compare(key(a), key(b))));
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}

for (const select of byId("filters").querySelectorAll("select")) {
  const field = select.dataset.filter;
  const values = [...new Set(data.requests.map((request) => request[field]).filter(Boolean))].sort();
  select.append(new Option(`Any ${select.ariaLabel.toLowerCase()}`, ""), ...values.map((value) => new Option(value)));
  select.addEventListener("change", () => (location.hash = address({ ...here(), [field]: select.value })));
}
// Typing replaces the address, so that Back does not go through each letter.
byId("search").addEventListener("input", (event) => location.replace(address({ ...here(), q: event.target.value })));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("show-more").addEventListener("click", () => {
  shown += 5 * PAGE;
  route();
});

byId("zoom-in").addEventListener("click", () => zoomTo(0.25, 0.75));
byId("earlier").addEventListener("click", () => zoomTo(-0.5, 0.5));
byId("later").addEventListener("click", () => zoomTo(0.5, 1.5));
byId("zoom-out").addEventListener("click", () => (location.hash = ""));
zoomOnDrag();

const slowest = data.requests.filter((request) => request.bars.length).sort((a, b) => b.took - a.took).slice(0, 5);
byId("slowest").hidden = !slowest.length;
byId("slowest-waterfalls").append(...slowest.map((request) => element("article", {},
  element("h3", {}, element("a", { href: address({ view: "request", id: request.id }) }, `${request.operation}, ${length(request.took)}`),
    element("span", { class: "quiet" }, ` by ${request.client}, ${request.place}`)),
  ...request.bars.map(drawBar))));

let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
addEventListener("hashchange", route);
addEventListener("resize", () => current === "overview" && drawChart(here()));
route();
