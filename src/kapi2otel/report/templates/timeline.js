// The chart: a lane for each replica, with its episodes and requests, and the load beneath.

const LANE = 58, LOAD = 70, AXIS = 20;
const TICKS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800, 2592000, 31536000];

function rangeOf(state) {
  const whole = [Date.parse(data.first) || 0, Date.parse(data.last) || 0];
  const [from, to] = [Date.parse(state.from) || whole[0], Date.parse(state.to) || whole[1]];
  return [from, Math.max(to, from + 100)];
}

function drawChart(state) {
  const chart = byId("chart");
  const [from, to] = rangeOf(state);
  const width = chart.parentElement.clientWidth;
  const x = (time) => Math.min(width, Math.max(0, ((time - from) / (to - from)) * width));
  const isElsewhere = (episode) => !episode.instances.some((name) => data.lanes.includes(name));
  const lanes = [...data.lanes, ...(data.episodes.some(isElsewhere) ? [null] : [])];
  const bottom = lanes.length * LANE + LOAD;
  const parts = [];

  const step = 1000 * (TICKS.find((seconds) => (to - from) / seconds / 1000 <= width / 90) ?? TICKS.at(-1));
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    const label = step >= 864e5 ? iso(time).slice(0, 10) : clock(time).slice(0, step < 1000 ? 10 : 8);
    parts.push(element("line", { x1: x(time), x2: x(time), y1: 0, y2: bottom }));
    if (x(time) < width - 55) parts.push(element("text", { x: x(time) + 3, y: bottom + 14 }, label));
  }

  lanes.forEach((name, index) => {
    const top = index * LANE;
    parts.push(element("line", { x1: 0, x2: width, y1: top + LANE, y2: top + LANE }));
    const episodes = data.episodes.filter((episode) =>
      episode.end >= from && episode.start <= to && (name === null ? isElsewhere(episode) : episode.instances.includes(name)));
    let free = 0;
    for (const episode of episodes) {
      const left = Math.min(x(episode.start), width - 6);
      const band = element("rect", { class: episode.major ? "major" : "minor", x: left, y: top + 16, width: Math.max(6, x(episode.end) - left), height: LANE - 18 });
      const label = `${episode.id}. ${episode.title}`;
      const number = left >= free && element("text", { class: "numeral", x: left + 1, y: top + 27 }, String(episode.id));
      if (number) free = left + 14;
      parts.push(element("svg:a", { href: address({ ...state, episode: episode.id }), "aria-label": label }, band, number, element("title", {}, label)));
    }
    const taken = new Set(); // marks on top of each other would only slow the page
    for (const request of data.requests) {
      if (request.instance !== name || request.start + request.took < from || request.start > to) continue;
      const y = top + LANE - 6 - Math.min(24, Math.max(0, Math.log2(request.took / 250)) * 4);
      const spot = `${Math.round(x(request.start) / 3)} ${Math.round(y / 3)}`;
      if (taken.has(spot)) continue;
      taken.add(spot);
      const mark = element("rect", { class: `mark ${request.cause ?? "refused"}`, x: x(request.start), y, height: 4, width: Math.max(4, x(request.start + request.took) - x(request.start)) });
      parts.push(element("svg:a", { href: address({ view: "request", id: request.id }), tabindex: -1, "aria-hidden": "true" }, mark, element("title", {}, `${request.operation}, ${length(request.took)}`)));
    }
    parts.push(element("text", { x: 2, y: top + 12 }, name ?? "other components"));
  });

  const load = data.load;
  const visible = load.all.map((_, index) => index).filter((index) => load.start + (index + 1) * load.step > from && load.start + index * load.step < to);
  const most = Math.max(1, ...visible.map((index) => load.all[index]));
  for (const index of visible) {
    const [left, right] = [x(load.start + index * load.step), x(load.start + (index + 1) * load.step)];
    for (const [kind, count] of [["load", load.all[index]], ["refused", load.failed[index]]]) {
      const height = (count / most) * (LOAD - 18);
      if (count) parts.push(element("rect", { class: kind, x: left, width: Math.max(1, right - left - 0.5), y: bottom - height, height }));
    }
  }
  const peak = (most / (load.step / 1000)).toLocaleString("en", { maximumSignificantDigits: 3 });
  const caption = visible.length ? `${load.what}, up to ${peak} a second${load.failed.length ? "; 429 and 5xx in red" : ""}` : "the input shows no requests here";
  parts.push(element("text", { x: 2, y: bottom - LOAD + 13 }, caption), element("rect", { id: "selection", y: 0, height: bottom, width: 0 }));

  chart.setAttribute("viewBox", `0 0 ${width} ${bottom + AXIS}`);
  chart.replaceChildren(...parts);
  byId("range").textContent = `${iso(from).slice(0, 19).replace("T", " ")} to ${clock(to).slice(0, 8)} UTC`;
  byId("in-range").href = address({ view: "requests", from: state.from, to: state.to });
}

// `start` and `end` are fractions of the range that is shown.
function zoomTo(start, end) {
  const [from, to] = rangeOf(here());
  location.hash = address({ from: iso(from + start * (to - from)), to: iso(from + end * (to - from)) });
}

function zoomOnDrag() {
  const chart = byId("chart");
  const at = (event) => Math.min(1, Math.max(0, (event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth));
  let began = null;
  chart.addEventListener("dragstart", (event) => event.preventDefault());
  chart.addEventListener("pointerdown", (event) => (began = at(event)));
  chart.addEventListener("pointercancel", () => (began = null));
  chart.addEventListener("pointermove", (event) => {
    if (began === null) return;
    byId("selection").setAttribute("x", `${100 * Math.min(began, at(event))}%`);
    byId("selection").setAttribute("width", `${100 * Math.abs(at(event) - began)}%`);
  });
  addEventListener("pointerup", (event) => {
    if (began !== null && Math.abs(at(event) - began) > 0.01) zoomTo(Math.min(began, at(event)), Math.max(began, at(event)));
    began = null;
  });
}
