// The overview: the range that is shown, its episodes, and the tables.

const MOST_MINOR = 8;
let listsEveryEpisode = false;

function showOverview(state) {
  const [from, to] = rangeOf(state);
  const end = moment(to).slice(dateOf(from) === dateOf(to) ? 11 : 0, 19);
  byId("range").textContent = `${moment(from).slice(0, 19)} to ${end} UTC`;
  byId("in-range").href = address({ view: "requests", from: state.from, to: state.to });
  byId("to-overview").href = address({ from: state.from, to: state.to });
  showTimes(byId("overview"), state);
  for (const note of all(".unzoomed")) note.hidden = from <= FIRST && to >= LAST;
  drawChart([from, to]);
  if (byId("episodes")) showEpisodes(state, [from, to]);
}

function showEpisodes(state, range) {
  const episodes = data.chart.episodes;
  const isZoomed = timeOf(state.from) || timeOf(state.to);
  const inRange = episodes.filter((episode) => !isZoomed || touches(episode, range));
  const minor = inRange.filter((episode) => !isOfAnIncident(episode) && String(episode.id) !== state.episode);
  const folded = new Set(listsEveryEpisode ? [] : minor.slice(MOST_MINOR));
  const shown = new Set(inRange.filter((episode) => !folded.has(episode)));
  for (const episode of episodes) byId(`episode-${episode.id}`).hidden = !shown.has(episode);
  byId("episodes-shown").textContent = inRange.length < episodes.length ? `${inRange.length} of ${episodes.length} are in this range` : "";
  byId("more-episodes").hidden = !folded.size;
  byId("more-episodes").textContent = `Show ${counted(folded.size, "more minor episode")}`;
}

function zoomAddress({ bands, changes = [] }) {
  const times = [...bands.flat(), ...changes];
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const margin = last === first ? 30e3 : Math.max(5000, (last - first) / 5);
  const second = (time) => typed(Math.round(time / 1000) * 1000);
  return address({ from: second(first - margin), to: second(last + margin), show: "timeline" });
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
  const key = (row) => row.cells[heading.cellIndex].dataset.order ?? row.cells[heading.cellIndex].textContent;
  const compare = (a, b) => (isNaN(a - b) ? collate(a, b) : a - b);
  body.append(...[...body.rows].sort((a, b) => direction * compare(key(a), key(b))));
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
}

function showSlowest() {
  const slowest = requests.filter((request) => request.cause && request.isListed).sort((a, b) => b.took - a.took).slice(0, 5);
  byId("slowest").hidden = !slowest.length;
  for (const request of slowest) {
    const link = element("a", { href: linkTo(request) }, `${request.operation}, ${length(request.took)}`);
    const heading = element("h3", {}, link, element("span", { class: "quiet" }, ` by ${request.client}, at ${clock(request.start)}`));
    byId("slowest-waterfalls").append(element("article", {}, heading, ...waterfallOf(request)));
  }
}

function setUpOverview() {
  for (const heading of all(".sortable th")) heading.addEventListener("click", () => sortBy(heading));
  for (const button of all(".unfold")) {
    button.addEventListener("click", () => button.closest("section").classList.add("unfolded"));
  }
  const episodes = new Map(data.chart.episodes.map((episode) => [String(episode.id), episode]));
  for (const link of all("[data-zoom]")) link.href = zoomAddress(episodes.get(link.dataset.zoom));
  for (const link of all("[data-period]")) link.href = zoomAddress({ bands: [link.dataset.period.split(" ").map(Number)] });
  byId("more-episodes")?.addEventListener("click", () => {
    listsEveryEpisode = true;
    showOverview(here());
  });
  const zooms = { "zoom-in": [0.25, 0.75], "zoom-out": [-0.5, 1.5], earlier: [-0.5, 0.5], later: [0.5, 1.5] };
  for (const [id, [start, end]] of Object.entries(zooms)) byId(id).addEventListener("click", () => zoomBy(start, end));
  byId("zoom-all").addEventListener("click", () => go({}));
  zoomOnDrag();
  showSlowest();
}
