// The commands that the page offers. It offers none that would give other requests than its list.

const MOST_IDS = 40;
const AN_AUDIT_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const commandLine = (name, ...words) => `kapi2otel ${name} ${[...data.command.inputs, ...words].map(quoted).join(" ")}`;
// --where has wildcards, and trims its value.
const isLiteral = (value) => !/[*\\]|^\s|\s$/.test(value);

// Returns the conditions of --where that are the same as one filter, if there are any.
function conditionsFor(field, state) {
  const facts = data.command;
  const value = state[field];
  if (field === "only") return facts.only[value];
  if (field === "operation") return state.only === "slow" && facts.operations.find(([name]) => name === value)?.[1];
  if (field === "set" || field === "lease" || !isLiteral(value)) return null;
  const others = (facts.lookalikes[field] ?? []).filter(([name]) => name === value);
  return [`${field}=${value}`, ...others.map(([, other]) => `${field}!=${other}`)];
}

function conditionsOf(state, found, isWhole) {
  const words = searchWords(state);
  const isAnId = words.length === 1 && AN_AUDIT_ID.test(words[0]) && found.every((request) => request.audit === words[0]);
  const parts = FILTERS.filter((field) => state[field]).map((field) => conditionsFor(field, state));
  if (words.length) parts.push(isAnId && [`audit_id=${words[0]}`]);
  const keys = parts.flat().filter((each) => each && !/^\w+!=/.test(each)).map((each) => each.split("=")[0]);
  const narrows = new Set([...keys, ...data.command.taken]).size === keys.length + data.command.taken.length;
  if (parts.every(Boolean) && narrows) return parts.flat();

  const canName = (request) => AN_AUDIT_ID.test(request.audit) && request.isOfTheApi && request.isListed;
  const isFew = found.length > 0 && found.length <= MOST_IDS && !data.command.taken.includes("audit_id");
  if (!(isWhole && isFew && found.every(canName))) return null;
  const [ids, chosen] = [new Set(found.map((request) => request.audit)), new Set(found)];
  const isShared = requests.some((request) => ids.has(request.audit) && !chosen.has(request));
  return isShared ? null : [...ids].map((id) => `audit_id=${id}`);
}

// `isWhole` says that `found` is all that the command is to give.
function commandFor(state, found, isWhole) {
  const conditions = data.command && conditionsOf(state, found, isWhole);
  if (!conditions) return null;
  const since = Math.max(timeOf(state.from) || 0, data.command.since ?? 0);
  const until = Math.min(timeOf(state.to) || Infinity, data.command.until ?? Infinity);
  if (since > until) return null;
  return commandLine(
    "requests",
    ...data.command.flags,
    ...conditions.flatMap((condition) => ["--where", condition]),
    ...(since ? ["--since", iso(since)] : []),
    ...(until < Infinity ? ["--until", iso(until)] : []),
  );
}
