for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const descending = heading.getAttribute("aria-sort") !== "descending";
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      return cell.dataset.order ?? cell.textContent;
    };
    const compare = heading.classList.contains("number")
      ? (a, b) => key(a) - key(b)
      : (a, b) => key(a).localeCompare(key(b));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    body.append(...[...body.rows].sort(descending ? (a, b) => compare(b, a) : compare));
  });
}

const openLinked = () => document.getElementById(location.hash.slice(1))?.setAttribute("open", "");
addEventListener("hashchange", openLinked);
openLinked();
