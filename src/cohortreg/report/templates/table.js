const table = document.getElementById("subjects");
const collator = new Intl.Collator(undefined, { numeric: true });
const headings = [...table.tHead.rows[0].cells];
for (const heading of headings) {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const rows = [...table.tBodies[0].rows];
    // Empty cells go last either way.
    rows.sort((a, b) => !text(a) - !text(b) || sign * compare(text(a), text(b)));
    table.tBodies[0].append(...rows);
  });
}
table.addEventListener("click", ({ target }) => {
  if (target.hash) document.querySelector(target.hash).open = true;
});
document.getElementById("flicker").addEventListener("change", ({ target }) => {
  document.body.classList.toggle("flicker", target.checked);
});
document.addEventListener("toggle", ({ target }) => {
  const waiting = target.querySelector(":scope > template");
  waiting?.replaceWith(waiting.content);
}, true);
