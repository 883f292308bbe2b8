// The data, the address, and times. Text from the log enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const data = JSON.parse(byId("data").textContent);
const requests = data.rows.map((row) => {
  const texts = data.fields.map((field, index) => [field, data.texts[row[index]]]);
  const [id, start, took, line, column, isStream, isOfTheApi, isListed, sets, webhook] = row.slice(texts.length);
  return { ...Object.fromEntries(texts), id, start, took, line, column, isStream, isOfTheApi, isListed, sets, webhook };
});
const is = (request, kind) => request.kinds.split(" ").includes(kind);
const NONE = "(none)"; // in a filter, an empty value
const collate = new Intl.Collator("en", { numeric: true }).compare;

function element(tag, attributes = {}, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

function copyable(text) {
  const code = element("code", {}, text);
  const button = element("button", {}, "Copy");
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied"), () => {});
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  return element("span", { class: "copyable" }, code, " ", button);
}

// The address holds all that is needed to show a view again.
const address = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
const stateAt = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const here = () => stateAt(location.hash);

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function length(ms) {
  if (ms < 9.95) return `${ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  return ms < 100e3 ? `${(ms / 1e3).toFixed(2)} s` : `${(ms / 60e3).toFixed(1)} min`;
}

// Every time is in UTC, whatever the browser's zone.
const DAY = 864e5;
const FIRST = Date.parse(data.chart.first) || 0;
const LAST = Date.parse(data.chart.last) || 0;
const iso = (time) => new Date(time).toISOString();
const dateOf = (time) => iso(time).slice(0, 10);
const moment = (time) => iso(time).slice(0, 23).replace("T", " ");
const clock = (time) => moment(time).slice(dateOf(FIRST) === dateOf(LAST) ? 11 : 0);
const typed = (time) => moment(Math.round(time)).replace(/\.000$/, "");
const isAClock = (text) => /^\s*\d\d?:/.test(text);

// Returns undefined for no text, and NaN for one that is no time. A clock means the first day that has it.
function timeOf(text) {
  if (!text?.trim()) return undefined;
  const parts = /^(\d{4}-\d\d-\d\d)?[T ]*(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?))? ?(?:Z|UTC|([+-]\d\d:\d\d))?$/i.exec(text.trim());
  if (!parts || !(parts[1] || parts[2])) return NaN;
  const [, date, hour = "0", rest = ":00", offset = "Z"] = parts;
  const time = Date.parse(`${date ?? dateOf(FIRST)}T${hour.padStart(2, "0")}${rest}${offset}`);
  return !date && time + 60e3 < FIRST && time + DAY <= LAST ? time + DAY : time;
}

// An end that is a bare clock, and earlier than the start, is on the next day if the input has one.
function timesOf(state) {
  const [from, to] = [timeOf(state.from), timeOf(state.to)];
  const next = to + DAY * Math.ceil((from - to) / DAY);
  return [from, to < from && isAClock(state.to) && dateOf(next) <= dateOf(LAST) ? next : to];
}

function showTimes(main, state) {
  for (const input of all("[data-time]", main)) if (input !== adjusted) input.value = state[input.dataset.time] ?? "";
  const [from, to] = timesOf(state);
  const wrong = [state.from, state.to].find((text) => Number.isNaN(timeOf(text)));
  let problem = wrong ? `“${wrong}” is no time, and is ignored. Write 14:07, or ${typed(FIRST).slice(0, 19)}.` : "";
  if (from > LAST || to < FIRST) problem = `The input covers only ${typed(FIRST).slice(0, 19)} to ${typed(LAST).slice(0, 19)}.`;
  if (from > to) problem = "The range ends before it begins.";
  main.querySelector(".problem").textContent = problem;
}
