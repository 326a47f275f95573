const FIRST = 4, STEP = 20, CONTROLS = ["search", "sort", "type", "mark"];
const byId = (id) => document.getElementById(id);
const plain = (text) => text.normalize("NFKC").toLowerCase().replaceAll("’", "'");
const content = JSON.parse(byId("content").textContent);
const maps = content.maps.map(([title, encoded]) => ({ title, cells: atob(encoded) }));
const cards = content.cards.map((card, row) => ({
  ...card,
  row,
  text: plain([card.id, card.question, card.answer, ...card.answers.map((one) => one.text)].join(" ")),
  mark: [...new Set(card.answers.map((one) => one.mark).filter(Boolean))].sort().join(" "),
}));
let found = [];

// Strings are appended as text, so nothing that a user wrote is ever read as HTML.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function drawn(map, card, colourOf) {
  const side = content.side, canvas = Object.assign(make("canvas", ""), { width: side, height: side });
  const pixels = new ImageData(side, side);
  for (let cell = 0; cell < side * side; cell++) {
    pixels.data.set([...colourOf(map.cells.charCodeAt(card.row * side * side + cell)), 255], 4 * cell);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

const heat = (value) => content.palette[value];
const dimming = (value) => Array(3).fill(255 * content.dimmed + (1 - content.dimmed) * value);

function panel(card, tag, title, kind, canvas) {
  const image = content.images[card.image];
  const picture = make(tag, `picture ${kind}${image ? "" : " alone"}`, image && Object.assign(make("img", ""), { src: image.url, alt: "" }), canvas);
  if (tag === "button") {
    picture.ariaLabel = `Enlarge: ${title}`;
    picture.addEventListener("click", () => enlarge(card));
  }
  return make("figure", "", picture, make("figcaption", "", title));
}

function fill(holder, card, tag) {
  const panels = maps.map((map) => panel(card, tag, map.title, "heat", drawn(map, card, heat)));
  if (tag === "button" && "image" in card) {
    panels.unshift(panel(card, tag, "Image", "plain"));
    if (content.dimmed !== null) {
      panels.push(panel(card, tag, "What the machine attends to", "mask", drawn(maps[1], card, dimming)));
    }
  }
  holder.style.setProperty("--aspect", content.images[card.image]?.aspect ?? card.aspect ?? 1);
  holder.replaceChildren(...panels);
  return holder;
}

const titleOf = (card) => card.question ?? `Question ${card.id}`;

function enlarge(card) {
  byId("large-title").textContent = titleOf(card);
  byId("fading").hidden = !("image" in card);
  fill(byId("large").querySelector(".panels"), card, "div");
  byId("large").style.setProperty("--across", maps.length === 3 ? 3 : 2);
  byId("large").showModal();
}

function wordsOf([name, words]) {
  const marks = words.flatMap(([word, share]) => {
    const mark = make("mark", "", word);
    mark.style.setProperty("--share", share);
    return [mark, " "];
  });
  return make("p", `words ${name.toLowerCase()}`, make("span", "", name), ...marks);
}

function cardOf(card) {
  const fact = (name, value, ...more) => make("span", "", `${name} `, make("strong", "", value), ...more);
  const score = (key) => {
    if (!(key in card.scores)) return "undefined";
    return (key.startsWith("change") && card.scores[key] > 0 ? "+" : "") + card.scores[key].toFixed(2);
  };
  const facts = [
    ...card.answers.map((one) => fact(`${one.by} says`, `“${one.text}”`, " ", one.mark && make("em", one.mark, one.mark))),
    card.answer && fact("True answer", `“${card.answer}”`),
    ...content.scores.map(([key, name]) => fact(name, score(key))),
    make("span", "", card.type ? `${card.type} · ${card.id}` : card.id),
  ];
  const command = make("code", "", `hvna.notebook.load_run(RUN).overlay(${JSON.stringify(card.id)})`);
  const article = make(
    "article", "card",
    make("h3", "", titleOf(card)),
    make("p", "facts", ...facts),
    fill(make("div", "panels"), card, "button"),
    card.file && make("p", "note unpictured", `Its image, ${card.file}, is past the page's size limit. In Python, `, command, " draws the map on it; RUN is the run's folder or name."),
    ...Object.entries(card.words ?? {}).map(wordsOf),
  );
  article.tabIndex = -1;
  return article;
}

function show(count) {
  const shown = byId("cards").children;
  byId("cards").append(...found.slice(shown.length, count).map(cardOf));
  const all = found.length < cards.length ? ` that match, out of ${cards.length.toLocaleString("en")}` : "";
  byId("count").textContent = found.length
    ? `Showing ${shown.length} of ${found.length.toLocaleString("en")}${all}.`
    : "No question matches.";
  byId("show-more").hidden = shown.length === found.length;
  // The browser gives this back after Back or a reload.
  history.replaceState({ values: CONTROLS.map((id) => byId(id).value), count }, "");
}

function update(count = FIRST) {
  const query = plain(byId("search").value).trim(), terms = query.split(/\s+/);
  const [key, direction] = byId("sort").value.split(" ");
  // A question's own id comes first, and an undefined score last in either direction.
  const rank = (card) => {
    if (plain(card.id) === query) return -Number.MAX_VALUE;
    return key in card.scores ? direction * card.scores[key] : Number.MAX_VALUE;
  };
  found = cards
    .filter((card) => terms.every((term) => card.text.includes(term)))
    .filter((card) => ["type", "mark"].every((id) => ["", card[id]].includes(byId(id).value)))
    .sort((a, b) => rank(a) - rank(b));
  byId("cards").replaceChildren();
  show(count);
}

function restore() {
  history.state?.values.forEach((value, place) => (byId(CONTROLS[place]).value = value));
  update(history.state?.count);
}

byId("controls").addEventListener("input", () => update());
byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  byId("controls").reset();
  update();
});
byId("show-more").addEventListener("click", () => {
  const before = byId("cards").children.length;
  show(before + STEP);
  byId("cards").children[before].focus();
});
byId("fade").addEventListener("input", (event) => byId("large").style.setProperty("--fade", event.target.value / 100));
addEventListener("pageshow", restore);
addEventListener("popstate", () => {
  byId("large").close();
  if (history.state) restore();
});
