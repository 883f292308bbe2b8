// The chart: a row for each incident and what followed, unusual traffic, changes, a lane of slow requests for each replica, and the load.

const ROW = 42, LINE = 14, LANE = 46, LOAD = 76, AXIS = 20;
const MOST_ROWS = 8, MOST_LINES = 5, MOST_SHIFTS = 3;
const TICK_SECONDS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400, 604800, 2592000, 31536000];
const LETTER = 7.3; // the width of one, about
const chronicSets = new Set(data.chart.chronic.map((id) => `episode-${id}`));

function rangeOf(state) {
  const times = timesOf(state);
  const [from, to] = [times[0] || FIRST, times[1] || LAST];
  return to < from ? [FIRST, LAST] : [from, Math.max(to, from + 100)];
}

const touches = (episode, [from, to]) => episode.bands.some(([start, end]) => end >= from && start <= to);
const isOfAnIncident = (episode) => data.chart.incidents.includes(episode.root);
const kindOf = (episode) => (!isOfAnIncident(episode) ? "minor" : episode.root === episode.id ? "incident" : "follower");
const titleOf = (episode) => (kindOf(episode) === "incident" ? `Incident ${data.chart.incidents.indexOf(episode.id) + 1}: ` : "") + episode.title;

// Parts are added from the top down.
class Chart {
  constructor(range, width) {
    [this.from, this.to] = range;
    Object.assign(this, { range, width, top: 0, parts: [] });
  }

  x(time) {
    return Math.min(this.width, Math.max(0, ((time - this.from) / (this.to - this.from)) * this.width));
  }

  label(text, left, kind = "") {
    const room = Math.floor(this.width / LETTER) - 1;
    const fitted = text.length > room ? `${text.slice(0, room - 1)}…` : text;
    const x = Math.max(2, Math.min(left, this.width - fitted.length * LETTER));
    return element("svg:text", { class: kind, x, y: this.top + 13 }, fitted);
  }

  bands(episode, kind) {
    return episode.bands.filter(([start, end]) => end >= this.from && start <= this.to).map(([start, end]) => {
      const x = Math.min(this.x(start), this.width - 4);
      return element("svg:rect", { class: kind, x, y: this.top + 18, width: Math.max(4, this.x(end) - x), height: 12 });
    });
  }

  linkTo(episode, attributes, ...children) {
    const href = address({ from: here().from, to: here().to, episode: episode.id });
    return element("svg:a", { href, "aria-label": titleOf(episode), ...attributes }, ...children, element("svg:title", {}, titleOf(episode)));
  }

  addIncident(episode) {
    const bands = this.bands(episode, kindOf(episode));
    this.parts.push(this.linkTo(episode, {}, ...bands, this.label(titleOf(episode), Number(bands[0].getAttribute("x")), "name")));
    this.addMarks(data.changes.filter((change) => episode.changes.includes(change.bands[0][0])), 31);
    this.top += ROW;
  }

  // The weightiest comes first, and is drawn on top.
  addMarks(changes, offset) {
    for (const change of changes.filter((each) => touches(each, this.range)).reverse()) {
      const [[time]] = change.bands;
      const mark = element("svg:path", { class: "change", d: `M${this.x(time)} ${this.top + offset} l5 5 l-5 5 l-5 -5 z` });
      const href = address({ view: "requests", set: `change-${data.changes.indexOf(change)}` });
      this.parts.push(element("svg:a", { href, tabindex: -1 }, mark, element("svg:title", {}, `${clock(time)} ${change.title}`)));
    }
  }

  addChanges(changes, label) {
    this.parts.push(this.label(label, 0));
    this.addMarks(changes, 18);
    this.top += ROW;
  }

  addShifts(shifts, label) {
    for (const shift of shifts) {
      const link = { href: zoomAddress(shift), tabindex: -1 };
      this.parts.push(element("svg:a", link, ...this.bands(shift, "shift"), element("svg:title", {}, shift.title)));
    }
    this.parts.push(label ? this.label(label, 0) : this.label(shifts[0].title.split("; ")[0], this.x(shifts[0].bands[0][0]), "name"));
    this.top += ROW;
  }

  // Each goes on the first line where it covers no other, or else on the last.
  addOthers(episodes) {
    const lines = [];
    const edges = (band) => [band.x.baseVal.value, band.x.baseVal.value + band.width.baseVal.value];
    const cover = ([left, right], [otherLeft, otherRight]) => left < otherRight && otherLeft < right;
    for (const episode of episodes) {
      const bands = this.bands(episode, kindOf(episode));
      const own = bands.map(edges);
      let line = 0;
      while (line < MOST_LINES - 1 && lines[line]?.some((taken) => own.some((each) => cover(each, taken)))) line += 1;
      (lines[line] ??= []).push(...own);
      this.parts.push(this.linkTo(episode, { tabindex: -1, transform: `translate(0 ${line * LINE})` }, ...bands));
    }
    this.parts.push(this.label("other episodes", 0));
    this.top += ROW + (lines.length - 1) * LINE;
  }

  // Returns the causes that it drew.
  addLane(name) {
    const [taken, causes] = [new Set(), new Set()]; // marks on top of each other would only slow the page
    for (const request of requests) {
      if (!request.cause || request.instance !== name || request.start + request.took < this.from || request.start > this.to) continue;
      const isChronic = request.sets.some((set) => chronicSets.has(set));
      const [x, y] = [this.x(request.start), this.top + LANE - 8 - Math.min(20, Math.max(0, Math.log2(request.took / 500)) * 4)];
      const spot = `${Math.round(x / 3)} ${Math.round(y / 3)} ${isChronic}`;
      if (taken.has(spot)) continue;
      taken.add(spot);
      causes.add(request.cause);
      const width = Math.max(3, this.x(request.start + request.took) - x);
      const mark = element("svg:rect", { class: `mark ${request.cause}${isChronic ? " chronic" : ""}`, x, y, height: 4, width });
      const title = element("svg:title", {}, `${request.operation}, ${length(request.took)}`);
      this.parts.push(element("svg:a", { href: linkTo(request), tabindex: -1, "aria-hidden": "true" }, mark, title));
    }
    this.parts.push(this.label(`slow requests on ${name}`, 0));
    this.top += LANE;
    return [...causes];
  }

  addLoad() {
    const { what, step, numbers } = data.chart.load;
    const barLength = step * Math.ceil((this.to - this.from) / step / (this.width / 3));
    const bars = new Map();
    for (let index = 0, time = 0; index < numbers.length; index += 3) {
      time += numbers[index] * step;
      if (time + step <= this.from || time > this.to) continue;
      const start = time - (time % barLength);
      const [load, hit] = bars.get(start) ?? [0, 0];
      bars.set(start, [load + numbers[index + 1], hit + numbers[index + 2]]);
    }
    const most = Math.max(1, ...[...bars.values()].map(([load]) => load));
    for (const [start, [load, hit]] of bars) {
      const [x, right] = [this.x(start), this.x(start + barLength)];
      for (const [kind, count] of [["load", load], ["incident", hit]].filter(([, count]) => count)) {
        const height = Math.max(1, (count / most) * (LOAD - 20));
        this.parts.push(element("svg:rect", { class: kind, x, width: Math.max(1, right - x - 0.5), y: this.top + LOAD - height, height }));
      }
    }
    const caption = `${what}: up to ${number(most)} in a bar of ${number(barLength / 1000)} s`;
    this.parts.push(this.label(bars.size ? caption : "the input shows no requests here", 0));
    this.top += LOAD;
  }

  addAxis() {
    const seconds = TICK_SECONDS.find((each) => (this.to - this.from) / each / 1000 <= this.width / 90) ?? TICK_SECONDS.at(-1);
    const step = 1000 * seconds;
    for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
      const x = this.x(time);
      const label = time % DAY ? iso(time).slice(11, seconds < 1 ? 21 : seconds < 60 ? 19 : 16) : dateOf(time);
      this.parts.unshift(element("svg:line", { x1: x, x2: x, y1: 0, y2: this.top }));
      if (x < this.width - label.length * LETTER) this.parts.push(element("svg:text", { x: x + 3, y: this.top + 14 }, label));
    }
  }
}

function drawChart(range) {
  const chart = new Chart(range, byId("timeline").clientWidth);
  const visible = data.chart.episodes.filter((episode) => touches(episode, range));
  const rank = (episode) => data.chart.incidents.indexOf(episode.root);
  const named = visible.filter(isOfAnIncident)
    .sort((a, b) => (a.id !== a.root) - (b.id !== b.root) || rank(a) - rank(b))
    .slice(0, MOST_ROWS)
    .sort((a, b) => a.root - b.root || a.id - b.id);
  for (const episode of named) chart.addIncident(episode);
  // An incident's own shifts would only repeat its row.
  const shifts = data.shifts.filter((shift) => shift.isListed && touches(shift, range));
  for (const shift of shifts.slice(0, MOST_SHIFTS)) chart.addShifts([shift]);
  if (shifts.length > MOST_SHIFTS) chart.addShifts(shifts.slice(MOST_SHIFTS), "other unusual traffic");
  const marked = named.flatMap((episode) => episode.changes);
  const changes = data.changes.filter((change) => touches(change, range) && !marked.includes(change.bands[0][0]));
  if (changes.length) chart.addChanges(changes, marked.length ? "other changes" : "changes");
  if (visible.length > named.length) chart.addOthers(visible.filter((episode) => !named.includes(episode)));
  const causes = new Set(data.chart.lanes.flatMap((name) => chart.addLane(name)));
  chart.addLoad();
  chart.addAxis();
  byId("chart").setAttribute("viewBox", `0 0 ${chart.width} ${chart.top + AXIS}`);
  byId("chart").replaceChildren(...chart.parts, element("svg:rect", { id: "selection", y: 0, height: chart.top, width: 0 }));
  const keys = [...causes].sort().map((cause) => element("span", { class: `cause ${cause}` }, cause));
  byId("drawn-causes").replaceChildren(...(keys.length ? [`Slow requests by cause${chronicSets.size ? " (chronic ones are faint)" : ""}:`, ...keys] : []));
}

// `start` and `end` are fractions of the range that is shown.
function zoomBy(start, end) {
  const [from, to] = rangeOf(here());
  let [first, last] = [from + start * (to - from), from + end * (to - from)];
  const inward = Math.max(0, FIRST - first) - Math.max(0, last - LAST);
  [first, last] = [Math.max(FIRST, first + inward), Math.min(LAST, last + inward)];
  const unit = last - first > 60e3 ? 1000 : 1;
  if (first <= FIRST && last >= LAST) go({});
  else go({ from: typed(Math.floor(first / unit) * unit), to: typed(Math.ceil(last / unit) * unit) });
}

function zoomOnDrag() {
  const chart = byId("chart");
  const at = (event) => Math.min(1, Math.max(0, (event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth));
  let began = null;
  let wasDragged = false;
  chart.addEventListener("dragstart", (event) => event.preventDefault());
  chart.addEventListener("pointerdown", (event) => ([began, wasDragged] = [event.button ? null : at(event), false]));
  chart.addEventListener("pointercancel", () => (began = null));
  // A drag that begins and ends on one band is a click too.
  chart.addEventListener("click", (event) => wasDragged && event.detail && event.preventDefault());
  chart.addEventListener("pointermove", (event) => {
    if (began === null) return;
    byId("selection").setAttribute("x", `${100 * Math.min(began, at(event))}%`);
    byId("selection").setAttribute("width", `${100 * Math.abs(at(event) - began)}%`);
  });
  addEventListener("pointerup", (event) => {
    wasDragged = began !== null && Math.abs(at(event) - began) * chart.clientWidth > 5;
    if (wasDragged) zoomBy(Math.min(began, at(event)), Math.max(began, at(event)));
    began = null;
  });
}
