// Watches calls without changing them. The program's values are read only in ways that run none of
// its code: where a getter or a Proxy decides, the driver does the reading and we overhear it.
"use strict";

const { isProxy } = require("node:util").types;

// Taken now, since a program's tests may mock them later.
const { apply, construct, defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Reflect;
const { get, has, ownKeys, setPrototypeOf } = Reflect;
const { captureStackTrace } = Error;
const { hasOwn } = Object;

/** @typedef {{attempt: <T>(work: () => T) => T | undefined}} Guard */
/** @typedef {{returned?: (result: any) => void, threw?: (error: any) => void}} Outcome */
/** Told of a call before it is made. It may put stand-ins in `given`. @typedef {(self: any, given: any[]) => Outcome | void} Observer */

const ours = new WeakSet();

/**
 * A Proxy keeps the function's name, length and look. Whatever `observe` throws stays with `guard`.
 * @param {Guard} guard @param {any} original @param {Observer} observe
 */
function observed(guard, original, observe) {
  /** @param {any} self @param {any[]} given @param {() => any} call @param {Function} trap */
  function around(self, given, call, trap) {
    const outcome = guard.attempt(() => observe(self, given));
    let result;
    try {
      result = call();
    } catch (error) {
      guard.attempt(() => {
        if (isOfSqlite(error)) captureStackTrace(/** @type {Error} */ (error), trap);
        if (outcome) outcome.threw?.(error);
      });
      throw error; // node-do-not-add-exception-line, or Node would print this one as the cause
    }
    if (outcome) guard.attempt(() => outcome.returned?.(result));
    return result;
  }
  /** @type {ProxyHandler<any>} */
  const traps = {
    apply: function trap(_, self, given) {
      return around(self, given, () => apply(original, self, given), trap);
    },
    construct: function trap(_, given, kind) {
      return around(null, given, () => construct(original, given, kind), trap);
    },
  };
  setPrototypeOf(traps, null);
  const proxy = new Proxy(original, traps);
  ours.add(proxy);
  return proxy;
}

/**
 * Observes a method or a class of `target`, if it has one. That is done on the prototype that
 * defines it, so that `super` is seen and a test's mock goes in front of us.
 * @param {Guard} guard @param {any} target @param {PropertyKey} name @param {Observer} observe
 */
function intercept(guard, target, name, observe) {
  let owner = target;
  while (owner && !hasOwn(owner, name)) owner = getPrototypeOf(owner);
  const original = owner && own(owner, name);
  if (typeof original !== "function" || ours.has(original)) return;
  const value = observed(guard, original, observe);
  if (!defineProperty(owner, name, { value })) throw new Error("a method cannot be watched");
  if (own(original, "prototype")) defineProperty(original.prototype, "constructor", { value });
}

/** An object's own property, unless it would take code to find it. @param {any} object @param {PropertyKey} key */
function own(object, key) {
  return isObject(object) && !isProxy(object)
    ? getOwnPropertyDescriptor(object, key)?.value
    : undefined;
}

/** @param {unknown} value @returns {value is object} */
function isObject(value) {
  return typeof value === "function" || (typeof value === "object" && value !== null);
}

/** @param {unknown} error */
function isOfSqlite(error) {
  const code = own(error, "code");
  return typeof code === "string" && (code === "ERR_SQLITE_ERROR" || code.startsWith("SQLITE_"));
}

/**
 * Stands in for an object or a function, and passes each value that is read through `heard`.
 * Its target is a blank, because a Proxy checks its answers by asking its target again.
 * @param {any} object @param {(key: PropertyKey, value: any) => any} heard
 * @param {(self: any, given: any[]) => any} [call]
 */
function overheard(object, heard, call = (self, given) => apply(object, self, given)) {
  /** @type {ProxyHandler<any>} */
  const traps = {
    get: (_, key) => heard(key, get(object, key)),
    has: (_, key) => has(object, key),
    ownKeys: () => ownKeys(object),
    getPrototypeOf: () => getPrototypeOf(object),
    getOwnPropertyDescriptor(_, key) {
      const found = getOwnPropertyDescriptor(object, key);
      return found && { ...found, configurable: true };
    },
    apply: (_, self, given) => call(self, given),
  };
  return new Proxy(typeof object === "function" ? () => {} : {}, traps);
}

/**
 * Tells `found` of an object's own values: of plain ones now, and of others when they are read.
 * @param {any} object @param {(key: PropertyKey, value: any) => void} found
 * @returns {any} what is to be passed on in its place
 */
function readThrough(object, found) {
  const heard = (/** @type {PropertyKey} */ key, /** @type {any} */ value) => {
    found(key, value);
    return value;
  };
  if (isProxy(object)) return overheard(object, heard);
  const keys = ownKeys(object);
  let hasGetters = false;
  for (const key of keys) {
    const property = getOwnPropertyDescriptor(object, key);
    if (property?.get) hasGetters = true;
    else found(key, property?.value);
  }
  if (!hasGetters) return object;
  // Not a Proxy, which better-sqlite3 would take for neither an array nor a class's instance.
  const standIn = Array.isArray(object) ? [] : {};
  setPrototypeOf(standIn, getPrototypeOf(object));
  for (const key of keys) {
    const property = getOwnPropertyDescriptor(object, key) ?? {};
    if (property.get) property.get = () => heard(key, get(object, key));
    defineProperty(standIn, key, property);
  }
  return standIn;
}

/** For what Node warns of once, when it is we who use it. @template T @param {() => T} work */
function withoutWarnings(work) {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return work();
  } finally {
    process.emitWarning = emitWarning;
  }
}

module.exports = { intercept, isObject, isOfSqlite, overheard, own, readThrough, withoutWarnings };
