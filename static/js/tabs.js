// Shows the [data-tab] that the address names after its #, or else the first.

const panels = [...document.querySelectorAll("[data-tab]")];

function show() {
  const named = panels.find((panel) => `#${panel.dataset.tab}` === location.hash);
  const shown = named ?? (location.hash ? panels.find((panel) => !panel.hidden) : null) ?? panels[0];
  for (const panel of panels) panel.hidden = panel !== shown;
  for (const link of document.querySelectorAll("[data-tabs] a")) {
    link.ariaCurrent = link.hash === `#${shown.dataset.tab}` ? "page" : null;
  }
}

addEventListener("hashchange", show);
show();
