// Lines of IR or code, coloured. Each points at its part of the formula, by pointer or by arrow keys.

import { h } from "./dom.js";
import { point, spanOf, spanned } from "./pointing.js";

const NUMBER = String.raw`(?<number>(?<![\w.])\d+(?:\.\d*)?(?:e[-+]?\d+)?f?)`;
const TOKENS = {
  tree: String.raw`(?<op>(?<=^\s*)\w+)|${NUMBER}`,
  formula: String.raw`(?<comment>#.*)|(?<keyword>\b(?:input|parameter|constant|state|for|end|return)\b)|(?<op>\w+(?=\())|${NUMBER}`,
  ir: String.raw`(?<value>%(?:"[^"]*"|[\w.+-]+))|(?<op>(?<= = )[\w.]+)|(?<type>(?<=: )(?:\?|\w+\[[^\]]*\]))|(?<comment>\{.+\})|(?<keyword>\b(?:graph|body|return|data|param|state|hyper|constant|local)(?=[ (]|$))|${NUMBER}`,
  python: String.raw`(?<comment>#.*)|(?<keyword>\b(?:def|return|for|in|None|True|False)\b)|(?<op>[\w.]+(?=\())|${NUMBER}`,
  c: String.raw`(?<comment>//.*|/\*.*?(?:\*/|$))|(?<keyword>#\w+|\b(?:static|inline|const|void|for|if|else|return|while|restrict|struct|typedef)\b)|(?<type>\b(?:float|double|int|char|long|\w+_t)\b)|(?<op>\b[A-Za-z_]\w*(?=\())|${NUMBER}`,
};

/** `area` is the scrolling element that will hold the lines, and that has the keyboard's focus. */
export function listing(lines, language, area) {
  const pattern = new RegExp(TOKENS[language], "g");
  const rows = lines.map(({ text, span, change }) =>
    h("div.line", { ...spanned(span), "data-change": change }, coloured(text, pattern)),
  );
  area.onkeydown = stepper(
    rows.filter((row) => row.dataset.start),
    area,
  );
  return h("div.listing", rows);
}

function coloured(text, pattern) {
  const pieces = [];
  let done = 0;
  for (const match of text.matchAll(pattern)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    pieces.push(text.slice(done, match.index), h("span", { "data-token": kind }, match[0]));
    done = match.index + match[0].length;
  }
  return [...pieces, text.slice(done)];
}

function stepper(rows, area) {
  let current = -1;
  return (event) => {
    const next = current + { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!rows[next]) return;
    event.preventDefault();
    rows[current]?.classList.remove("current");
    current = next;
    rows[current].classList.add("current");
    rows[current].scrollIntoView({ block: "nearest", inline: "start" });
    point([spanOf(rows[current])], area);
  };
}
