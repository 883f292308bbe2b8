// The commands that the page offers. It offers none that could miss a request of its list.

const AN_AUDIT_ID = /^[0-9a-f]{8}((-[0-9a-f]{4}){3}-[0-9a-f]{12})?$/; // `requests` prints only the first part
const A_TRACE_ID = /^[0-9a-f]{32}$/;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const commandLine = (name, ...words) => `kapi2otel ${name} ${[...data.command.inputs, ...words].map(quoted).join(" ")}`;
// --where has wildcards, and trims its value.
const isLiteral = (value) => !/[*\\]|^\s|\s$/.test(value);

const wantedKey = (condition) => /^(\w+)=/.exec(condition)?.[1];

// Each of these returns conditions of --where, or null if none will do.
function ofField(field, given) {
  const value = given === NONE ? "" : given;
  if (field === "operation" || field === "lease" || !isLiteral(value)) return null;
  const others = (data.command.lookalikes[field] ?? []).filter(([name]) => name === value);
  return [`${field}=${value}`, ...others.map(([, other]) => `${field}!=${other}`)];
}

function ofSearch(words, found) {
  const [word] = words;
  const key = AN_AUDIT_ID.test(word) ? "audit_id" : A_TRACE_ID.test(word) && "trace_id";
  if (words.length > 1 || !key || !found.every((request) => request[key].startsWith(word))) return null;
  return [`${key}=${word}${word.length === 8 ? "*" : ""}`];
}

function conditionsOf(state, found) {
  const words = searchWords(state);
  const plain = FIELDS.filter((field) => state[field]).map((field) => ofField(field, state[field]));
  if (words.length) plain.push(ofSearch(words, found));
  const kinds = [state.only, state.among].filter(Boolean).map((kind) => data.command.kinds[kind]);
  if (![...plain, ...kinds].every(Array.isArray)) return null;
  const ofSet = Object.entries(data.command.sets[state.set]?.values ?? {})
    .filter(([, values]) => values.every(isLiteral)).map(([key, values]) => values.map((value) => `${key}=${value}`));
  // A second value of a key would widen the filter, so the narrowest part has each key to itself.
  const conditions = plain.flat();
  for (const part of [...kinds, ...ofSet]) {
    if (!part.some((each) => wantedKey(each) && conditions.map(wantedKey).includes(wantedKey(each)))) conditions.push(...part);
    else if (!found.length) return null; // the two may exclude each other
  }
  return !state.set && conditions.some((each) => data.command.taken.includes(wantedKey(each))) ? null : [...new Set(conditions)];
}

function commandFor(state, found) {
  // A set is whole, whatever the report's own filters and window.
  const bounds = state.set ? data.command.sets[state.set] : data.command;
  const conditions = bounds && conditionsOf(state, found);
  if (!conditions) return null;
  const [from, to] = timesOf(state);
  const [since, until] = [Math.max(from || 0, bounds.since ?? 0), Math.min(to || Infinity, bounds.until ?? Infinity)];
  if (since > until) return null;
  return commandLine(
    "requests",
    ...(bounds.flags ?? []),
    ...conditions.flatMap((condition) => ["--where", condition]),
    ...(since ? ["--since", iso(since)] : []),
    ...(until < Infinity ? ["--until", iso(until)] : []),
  );
}

// No command searches every field. But a word that is all of a field's value can be a filter, which has one.
function filtersLike(state, found) {
  const text = searchWords(state).join(" ");
  return FIELDS.filter((field) => text && !state[field]).flatMap((field) => {
    const value = found.flatMap((request) => request[field]).find((each) => each.toLowerCase() === text);
    const href = address({ ...state, q: "", [field]: value });
    return value && ofField(field, value) ? [element("a", { class: "chip", href }, chipText(field, value))] : [];
  });
}

function offerFor(state, found, isWhole) {
  if (!data.command) return [];
  const command = commandFor(state, found);
  if (!command) {
    const filters = filtersLike(state, found);
    if (filters.length) return ["No command gives a search. For one, filter by ", ...filters];
    return isWhole ? [] : ["No command gives just this list."];
  }
  const lead = [
    "In a terminal",
    state.set && "with any others of the same kind and time",
    state.name && "with any delete of a collection that may have held it",
    found.some((request) => !request.isOfTheApi) && "without the server's own work",
  ];
  return [`${lead.filter(Boolean).join(", ")}: `, copyable(command)];
}
