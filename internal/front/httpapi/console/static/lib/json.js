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
  let quoted = "", copied = 0, previous = "", start = -1, depth = 0;
  for (const [token, at] of tokens(text)) {
    if (start < 0) {
      if (token === ":" && keys.has(previous)) start = at + 1;
    } else if ((depth += nesting(token)) === 0) {
      const end = at + token.length;
      quoted += text.slice(copied, start) + JSON.stringify(text.slice(start, end).trim());
      [copied, start] = [end, -1];
    }
    previous = token;
  }
  return JSON.parse(quoted + text.slice(copied));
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
  return `{${members.flatMap(([name, source]) => (source === undefined ? [] : `${JSON.stringify(name)}:${source}`)).join(",")}}`;
}
