// One keystroke a site. The page works without this: each key only presses what the mouse can.
const form = document.getElementById("label");
let sent = false; // a second key must not overwrite the label while the next site loads

form?.addEventListener("submit", () => (sent = true));
addEventListener("pageshow", () => (sent = false));

addEventListener("keydown", (event) => {
  if (sent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  let key = event.key.toLowerCase();
  if (form && /^[1-9]$/.test(key) && event.target !== form.elements.databases) {
    form.elements.databases.value = key;
    key = "y";
  }
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (target) {
    event.preventDefault();
    target.click();
  }
});
