// The search bar above a terminal.

const decorations = { matchBackground: "#5c4a1e", activeMatchBackground: "#bd4116" };

/** Returns the function that opens it. */
export function searchBar(form, currentPane) {
  const { query, count, previous, done } = form.elements;
  const find = (direction, options) => {
    const { search } = currentPane();
    const listener = search.onDidChangeResults(({ resultIndex, resultCount }) => {
      count.value = resultIndex < 0 ? "Many matches" : `${resultIndex + 1} of ${resultCount}`;
    });
    if (!search[direction](query.value, { decorations, ...options })) count.value = query.value && "No match";
    listener.dispose();
  };
  const close = () => {
    form.hidden = true;
    currentPane().search.clearDecorations();
    currentPane().terminal.clearSelection();
    currentPane().terminal.focus();
  };
  query.addEventListener("input", () => find("findPrevious", { incremental: true }));
  previous.addEventListener("click", () => find("findPrevious"));
  done.addEventListener("click", close);
  form.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    find("findNext");
  });
  return () => {
    form.hidden = false;
    query.select();
    query.focus();
  };
}
