// As much of SQLite's syntax as it takes to cut a script into statements, and to tell what they do.

/** @typedef {{sql: string, from: number, to: number}} Piece a statement, and where it is in its script */

// The first group is what means nothing. A doubled quote reads as two tokens, which comes to the same.
const token = /([ \t\n\f\r\ufeff]+|--[^\n]*|\/\*.*?(?:\*\/|$))|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|[\w$\u0080-\uffff]+|./gs;

/** @param {string} sql */
const tokens = (sql) => [...sql.matchAll(token)].filter((match) => !match[1]);

/** @param {string} sql */
const wordsOf = (sql) => tokens(sql).map(([text]) => text.toUpperCase());

/** A trigger's body has semicolons of its own, and ends at "; END". @param {string[]} words */
const insideTrigger = (words) =>
  /^(EXPLAIN (QUERY PLAN )?)?CREATE (TEMP |TEMPORARY )?TRIGGER /.test(words.slice(0, 7).join(" ")) && words.slice(-2).join(" ") !== "; END";

/** @param {string} script @returns {Piece[]} */
export function statements(script) {
  /** @type {{from: number, to: number}[]} */
  const spans = [];
  /** @type {string[]} */
  let words = [];
  for (const { 0: text, index } of tokens(script)) {
    if (text === ";" && !insideTrigger(words)) {
      words = [];
      continue;
    }
    if (words.length === 0) spans.push({ from: index, to: index });
    words.push(text.toUpperCase());
    spans[spans.length - 1].to = index + text.length;
  }
  return spans.map(({ from, to }) => ({ sql: script.slice(from, to), from, to }));
}

/** @param {string} sql */
export const explains = (sql) => wordsOf(sql)[0] === "EXPLAIN";

/** Errs towards false. @param {{sql: string}} statement */
export function onlyReads({ sql }) {
  const words = wordsOf(sql);
  return words[0] === "EXPLAIN" || (["SELECT", "VALUES", "WITH"].includes(words[0]) && !words.some((word) => ["INTO", "UPDATE", "DELETE"].includes(word)));
}

const streamPragma = /^PRAGMA (\w+ \. )?(ANALYSIS_LIMIT|AUTOMATIC_INDEX|CASE_SENSITIVE_LIKE|(DEFER_)?FOREIGN_KEYS|IGNORE_CHECK_CONSTRAINTS|LEGACY_ALTER_TABLE|QUERY_ONLY|RECURSIVE_TRIGGERS|REVERSE_UNORDERED_SELECTS) [=(]/;

/** Whether a script sets a PRAGMA of its stream, and has nothing but PRAGMAs that could use it. @param {{sql: string}[]} script */
export function setsInVain(script) {
  const texts = script.map(({ sql }) => wordsOf(sql).join(" "));
  return texts.every((text) => text.startsWith("PRAGMA ")) && texts.some((text) => streamPragma.test(text));
}

/**
 * Says which statement began a transaction that none of them ends, or -1, and which were undone: by a ROLLBACK, or as that one will be.
 * @param {{sql: string}[]} succeeded
 */
export function transactions(succeeded) {
  /** A transaction from BEGIN is a savepoint that no RELEASE can name. @type {{name: string | null, index: number}[]} */
  let open = [];
  const undone = succeeded.map(() => false);
  succeeded.forEach(({ sql }, index) => {
    const words = wordsOf(sql);
    const name = words[words.length - 1].replace(/^["'`[]|["'`\]]$/g, "");
    const named = open.findLastIndex((savepoint) => savepoint.name === name);
    if (words[0] === "BEGIN" || words[0] === "SAVEPOINT") open.push({ name: words[0] === "BEGIN" ? null : name, index });
    else if (words[0] === "RELEASE") open = open.slice(0, named);
    else if (words[0] === "COMMIT" || words[0] === "END") open = [];
    else if (words[0] === "ROLLBACK") {
      const partly = words.includes("TO");
      undone.fill(true, (open[partly ? named : 0]?.index ?? index) + 1, index);
      open = partly ? open.slice(0, named + 1) : [];
    }
  });
  const opened = open[0]?.index ?? -1;
  return { opened, undone: opened < 0 ? undone : undone.fill(true, opened) };
}

/** @param {string} name */
export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;
