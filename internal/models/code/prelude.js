// What a script has beside the language itself. child.go calls __prepare, __start, __settle
// and __throw, and gives this file the five functions that it takes below.
(() => {
  "use strict";
  const take = (name) => {
    const value = globalThis[name];
    delete globalThis[name];
    return value;
  };
  const [call, print, fail, end, random] = ["__call", "__print", "__fail", "__end", "__random"].map(take);
  const { parse, stringify, rawJSON } = JSON;
  const here = () => new Error().stack;

  // A number would round a 64-bit ID, so such an integer is read as a BigInt, and written back as it came.
  const exact = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

  function read(text) {
    try {
      return /\d{16}/.test(text) ? parse(text, exact) : parse(text);
    } catch (error) {
      if (error instanceof SyntaxError) return text;
      throw error;
    }
  }

  // JSON would quietly write {} for a map, a set or an error.
  function plain(_, value) {
    if (typeof value === "bigint") return rawJSON(String(value));
    if (typeof value !== "object") return value;
    if (value instanceof Promise) throw new TypeError("a promise was used as a value: await it first");
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error) return String(value);
    return value;
  }

  const show = (value) =>
    typeof value === "object" && !(value instanceof Error) ? stringify(value, plain) : String(value);

  function argument(key, value) {
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`the argument ${key} is ${value}`);
    return plain(key, value);
  }

  let waiting = []; // the calls of this move, in order

  const toolNamed = (name) => (args = {}) => {
    const error = new Error(); // made here, so that it has the line of the call
    const text = stringify(args, argument);
    if (text?.[0] !== "{") throw new TypeError(`${name} takes one object of arguments`);
    call(name, text, error.stack);
    return new Promise((resolve, reject) => waiting.push({ name, error, resolve, reject }));
  };

  // Calls are settled in the order in which they were made, whichever finished first.
  globalThis.__settle = (results) => {
    const settled = waiting;
    waiting = [];
    parse(results).forEach(({ text, isError }, i) => {
      const { name, error, resolve, reject } = settled[i];
      if (!isError) return resolve(read(text));
      error.message = `${name}: ${text}`;
      reject(error);
    });
  };

  const abort = (error) => fail(String(show(error)), String(error?.stack));
  globalThis.__throw = abort;

  globalThis.__start = (body) => {
    body()
      .then((value) => {
        if (value !== undefined) print(show(value), "");
        end();
      })
      .catch(abort);
  };

  globalThis.__prepare = (now, names) => {
    // Any name may be called. The loop refuses one that is no tool, and suggests another.
    globalThis.tools = new Proxy(Object.fromEntries(names.map((name) => [name, toolNamed(name)])), {
      get: (known, name) => (typeof name === "string" && name.includes("__") ? toolNamed(name) : known[name]),
    });
    const log = (...values) => void print(values.map(show).join(" "), here());
    globalThis.console = { log, info: log, warn: log, error: log, debug: log };

    // A rerun must go the same way, so nothing may tell it from the first.
    const LiveDate = Date;
    globalThis.Date = new Proxy(LiveDate, {
      construct: (_, args, target) => Reflect.construct(LiveDate, args.length > 0 ? args : [now], target),
      apply: () => new LiveDate(now).toString(),
    });
    LiveDate.now = () => now;
    LiveDate.prototype.constructor = Date;
    Math.random = () => random();
    ["WeakRef", "FinalizationRegistry", "performance", "__prepare"].forEach(take);
  };
})();
