const FIRST = 4, STEP = 20;
const byId = (id) => document.getElementById(id);
const cards = [...byId("cards").children];
const plain = (text) => text.normalize("NFKC").toLowerCase();
let limit = FIRST;

function update() {
  const terms = plain(byId("search").value).split(/\s+/);
  const [key, direction] = byId("sort").value.split(" ");
  // An undefined score goes last in either direction.
  const rank = (card) => (key in card.dataset ? direction * card.dataset[key] : Number.MAX_VALUE);
  const found = cards
    .filter((card) => terms.every((term) => plain(card.dataset.text).includes(term)))
    .filter((card) => ["type", "mark"].every((id) => ["", card.dataset[id]].includes(byId(id).value)))
    .sort((a, b) => rank(a) - rank(b));
  byId("cards").replaceChildren(...found.slice(0, limit));
  byId("count").textContent = found.length
    ? `Showing ${Math.min(limit, found.length)} of ${found.length}.`
    : "No question matches.";
  byId("show-more").hidden = found.length <= limit;
}

document.querySelector(".controls").addEventListener("input", () => { limit = FIRST; update(); });
byId("show-more").addEventListener("click", () => { limit += STEP; update(); });
byId("cards").addEventListener("click", (event) => {
  event.target.closest("button")?.parentElement.classList.toggle("large");
});
update();
