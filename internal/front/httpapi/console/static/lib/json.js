// JSON.parse rounds big integers and reorders keys, and a person must approve exactly what
// will be sent. So what models and tools wrote is kept as source text, and only laid out.

/**
 * Yields the strings, punctuation and bare words of valid JSON, each with its position.
 * @param {string} text
 * @returns {Generator<[string, number]>}
 */
export function* tokens(text) {
  const next = /["{}[\],:]|[^\s"{}[\],:]+/g;
  for (let match = next.exec(text); match; match = next.exec(text)) {
    if (match[0] === '"') {
      let end = next.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      next.lastIndex = end + 1;
    }
    yield [text.slice(match.index, next.lastIndex), match.index];
  }
}

/** @param {string} token @returns {number} how it changes the depth of nesting */
export function nesting(token) {
  if (token === "{" || token === "[") return 1;
  return token === "}" || token === "]" ? -1 : 0;
}

/**
 * Parses JSON, leaving the values of some keys as their source text.
 * @param {string} text
 * @param {string[]} more keys, besides those that always hold foreign JSON
 * @returns {any}
 */
export function parse(text, ...more) {
  const keys = new Set(["arguments", "structured", "output", "schema", ...more].map((key) => `"${key}"`));
  let quoted = "";
  let copied = 0;
  let previous = "";
  let start = -1; // of the value that is being kept
  let depth = 0;
  for (const [token, at] of tokens(text)) {
    if (start >= 0) depth += nesting(token);
    if (start >= 0 && depth === 0) {
      const end = at + token.length;
      quoted += text.slice(copied, start) + JSON.stringify(text.slice(start, end).trim());
      copied = end;
      start = -1;
    } else if (start < 0 && token === ":" && keys.has(previous)) {
      start = at + 1;
    }
    previous = token;
  }
  return JSON.parse(quoted + text.slice(copied));
}

/** @param {string} source a JSON object @returns {Map<string, string>} the source of each value, without its spaces */
export function membersOf(source) {
  const members = new Map();
  /** @type {string[]} the key, the colon and the value of the member that is being read */
  let member = [];
  let depth = 0;
  for (const [token] of tokens(source)) {
    if (depth === 1 && (token === "," || token === "}")) {
      const [key, , ...value] = member;
      if (key) members.set(JSON.parse(key), value.join(""));
      member = [];
    } else if (depth > 0) {
      member.push(token);
    }
    depth += nesting(token);
  }
  return members;
}

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} source @returns {string} a JSON string's text, or any other JSON as it is */
export function textOf(source) {
  return source.startsWith('"') ? JSON.parse(source) : source;
}

/** @param {[string, string | undefined][]} members names, and the source of their values */
export function objectOf(members) {
  const given = members.filter(([, source]) => source !== undefined);
  return `{${given.map(([name, source]) => `${JSON.stringify(name)}:${source}`).join(",")}}`;
}
