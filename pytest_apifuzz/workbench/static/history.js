import { $, $$, actions, ask, askText } from "./common.js";

for (const entry of $$(".entries > details")) {
  const load = async () => ($(":scope > div", entry).innerHTML = await askText(`history/${entry.dataset.number}`));
  entry.addEventListener("toggle", load, { once: true });
}

actions.restoreReplay = async ({ dataset }) => {
  await ask(`history/${dataset.number}/restore`, {});
  location.reload();
};

$("[name=sent]")?.addEventListener("change", ({ target }) => target.form.submit());
