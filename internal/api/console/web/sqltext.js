// As much of SQLite's syntax as it takes to colour a script and cut it into statements.

/** @typedef {{kind: "space" | "comment" | "string" | "name" | "number" | "word" | "other", text: string}} Token */

const kinds = /** @type {const} */ (["space", "comment", "string", "name", "number", "word", "other"]);
// One group for each kind. A doubled quote reads as two tokens, which comes to the same.
const pattern = /([ \t\n\f\r]+)|(--[^\n]*|\/\*.*?(?:\*\/|$))|('[^']*'?)|("[^"]*"?|`[^`]*`?|\[[^\]]*\]?)|(\d[\w.]*)|([\w$\u0080-\uffff]+)|(.)/gs;

export const keywords = new Set(`ADD AFTER ALL ALTER ANALYZE AND AS ASC AUTOINCREMENT BEFORE BEGIN BETWEEN BY CASCADE CASE CAST CHECK COLLATE COLUMN
  COMMIT CONFLICT CONSTRAINT CREATE CROSS DEFAULT DELETE DESC DISTINCT DO DROP ELSE END ESCAPE EXCEPT EXISTS EXPLAIN FILTER FOREIGN FROM FULL GLOB GROUP
  HAVING IF IGNORE IN INDEX INNER INSERT INTERSECT INTO IS JOIN KEY LEFT LIKE LIMIT MATCH NOT NOTHING NULL OFFSET ON OR ORDER OUTER OVER PARTITION PRAGMA
  PRIMARY RECURSIVE REFERENCES RELEASE RENAME REPLACE RETURNING RIGHT ROLLBACK SAVEPOINT SELECT SET STRICT TABLE TEMP THEN TO TRANSACTION TRIGGER UNION
  UNIQUE UPDATE USING VACUUM VALUES VIEW VIRTUAL WHEN WHERE WINDOW WITH WITHOUT`.split(/\s+/));

/** @param {string} sql @returns {Token[]} */
export const tokens = (sql) => Array.from(sql.matchAll(pattern), (match) => ({ kind: kinds[match.slice(1).findIndex(Boolean)], text: match[0] }));

/** @param {Token} token */
const matters = (token) => token.kind !== "space" && token.kind !== "comment";

/** A trigger's body has semicolons of its own, and ends at "; END". @param {string[]} words */
const insideTrigger = (words) =>
  /^(EXPLAIN (QUERY PLAN )?)?CREATE (TEMP |TEMPORARY )?TRIGGER /.test(words.slice(0, 7).join(" ")) && words.slice(-2).join(" ") !== "; END";

/** @param {string} script */
export function statements(script) {
  /** @type {string[][]} */
  const [all, words] = [[], []];
  let text = "";
  for (const token of tokens(script)) {
    if (token.text === ";" && !insideTrigger(words)) {
      all.push(text);
      [text, words.length] = ["", 0];
      continue;
    }
    if (matters(token)) words.push(token.text.toUpperCase());
    if (words.length > 0) text += token.text;
  }
  return [...all, text].filter(Boolean);
}

/** Errs towards false. @param {string} statement */
export function onlyReads(statement) {
  const words = tokens(statement).filter(matters).map((token) => token.text.toUpperCase());
  return ["SELECT", "VALUES", "WITH"].includes(words[0]) && !words.some((word) => ["INTO", "UPDATE", "DELETE"].includes(word));
}

/** @param {string} name */
export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;
