// The box in which SQL is typed.
import { h } from "../lib/dom.js";
import {
  autocompletion, bracketMatching, closeCompletion, Compartment, Decoration, defaultKeymap, drawSelection, EditorView, HighlightStyle, highlightSpecialChars, history, historyKeymap,
  keymap, lineNumbers, placeholder, sql, SQLite, StateEffect, StateField, syntaxHighlighting, tags,
} from "../libraries/codemirror.js";

/** @typedef {{from: number, to: number}} Span */

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName, tags.null, tags.bool], color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.number, color: "var(--blue)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const selected = { background: "color-mix(in srgb, var(--blue) 30%, transparent)" };
const theme = EditorView.theme({
  "&": { maxHeight: "38vh" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13.5px/1.55 var(--mono)", fontVariantLigatures: "none" },
  ".cm-content": { padding: "12px 0" },
  ".cm-content, .cm-gutter": { minHeight: "var(--editor-height, 132px)" },
  ".cm-gutters": { paddingLeft: "8px", border: "0", background: "none", color: "var(--muted)" },
  ".cm-cursor": { borderColor: "var(--ink)" },
  ".cm-placeholder": { color: "var(--muted)" },
  // As strong without the focus as with it: a selection decides what runs.
  ".cm-selectionBackground, &.cm-focused > .cm-scroller > .cm-selectionLayer .cm-selectionBackground": selected,
  ".cm-tooltip": { border: "1px solid var(--edge)", background: "var(--card)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { ...selected, color: "inherit" },
  ".failed": { textDecoration: "underline wavy var(--bad)", textUnderlineOffset: "3px" },
});

/** @type {import("@codemirror/state").StateEffectType<Span | null>} */
const setFailed = StateEffect.define();
const failed = StateField.define({
  create: () => Decoration.none,
  update(marks, change) {
    const effect = change.effects.find((e) => e.is(setFailed));
    if (!effect) return change.docChanged ? Decoration.none : marks;
    return effect.value ? Decoration.set(Decoration.mark({ class: "failed" }).range(effect.value.from, effect.value.to)) : Decoration.none;
  },
  provide: (field) => EditorView.decorations.from(field),
});

/** Left to itself, Chromium carries the colour of the old text over in a style attribute, which the page's policy refuses. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

/** @param {{label: string, text: string, example: string, changed: (edited: boolean) => void, run: () => void}} options */
export function sqlInput({ label, text, example, changed, run }) {
  const element = h("div", { class: "code" });
  const language = new Compartment();
  const dialect = (/** @type {Record<string, string[]>} */ schema) => sql({ dialect: SQLite, schema, upperCaseKeywords: true });

  /** @param {EditorView} editor @param {KeyboardEvent} event */
  function runOnce(editor, event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return false;
    closeCompletion(editor);
    if (!event.repeat) run();
    return true;
  }

  const view = new EditorView({
    // In a shadow root its styles need no <style>, which the page's policy refuses.
    parent: element.attachShadow({ mode: "open" }),
    doc: text,
    extensions: [
      keymap.of([{ any: runOnce }, ...defaultKeymap.filter((binding) => binding.key !== "Mod-Enter"), ...historyKeymap]),
      language.of(dialect({})), autocompletion({ selectOnOpen: false, icons: false }), syntaxHighlighting(colours), bracketMatching(),
      history(), drawSelection(), highlightSpecialChars(), lineNumbers(), placeholder(example), failed, typeOverSelection, theme, EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": label }),
      EditorView.updateListener.of((update) => (update.docChanged || update.selectionSet) && changed(update.docChanged)),
    ],
  });

  return {
    element,
    text: () => view.state.doc.toString(),
    /** @returns {Span | null} */
    selection: () => (view.state.selection.main.empty ? null : view.state.selection.main),
    /** Undo brings back what was there. @param {string} insert */
    replace(insert) {
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert }, selection: { anchor: 0 } });
      view.focus();
    },
    /** @param {Record<string, string[]>} schema the columns of each table, to complete */
    know: (schema) => view.dispatch({ effects: language.reconfigure(dialect(schema)) }),
    /** Underlines a statement, and leaves the selection alone. @param {Span | null} span */
    markFailed: (span) => view.dispatch({ effects: [setFailed.of(span), ...(span ? [EditorView.scrollIntoView(span.from, { y: "nearest" })] : [])] }),
  };
}
