// A file input with data-into adds the file's text to the textarea of that name.
document.addEventListener("change", async ({ target }) => {
  const [file] = target.dataset.into ? target.files : [];
  if (!file) return;
  const area = target.form.elements[target.dataset.into];
  area.value = [area.value.trimEnd(), await file.text()].filter(Boolean).join("\n");
  target.value = "";
});
