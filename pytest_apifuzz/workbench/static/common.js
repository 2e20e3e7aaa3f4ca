// All markup comes from the server's templates, which escape what they show. The scripts build none.

const root = new URL("..", import.meta.url);
export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

/** A GET, or a POST of JSON or a file. Throws the server's {place, message}. */
export async function ask(path, data, options = {}) {
  const body = data instanceof File ? data : JSON.stringify(data);
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const response = await fetch(new URL(path, root), { ...(data === undefined ? {} : post), ...options }).catch(() => {
    throw { message: "The workbench does not answer. Is it still running?" };
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw isJson ? await response.json() : { message: await response.text() };
}
export const askText = async (...given) => (await ask(...given)).text();
export const askJson = async (path, data) => (await ask(path, data)).json();

export function valuesOf(form) {
  const named = [...form.elements].filter((field) => field.name);
  return Object.fromEntries(named.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]));
}

export function clearErrors(form) {
  for (const slot of $$("[data-error]", form)) slot.textContent = "";
  for (const field of $$("[aria-invalid]", form)) field.removeAttribute("aria-invalid");
}

/** Beside the field at fault, or else in the form's general slot. */
export function showError(form, { place = "", message }, focus = true) {
  const slot = $$("[data-error]", form).find((each) => each.dataset.error === place) ?? $('[data-error=""]', form);
  slot.textContent = message;
  slot.closest("details")?.setAttribute("open", "");
  if (place === "credentials") $("#any-origin").hidden = false;
  if (place === "host") $("#captured-host").hidden = false;
  const described = $$("[aria-describedby]", form).filter((field) => field.getAttribute("aria-describedby") === slot.id);
  // Of the header table's many fields, only those that the message names.
  const named = (field) => field.value && message.split(/[\s';,]+/).includes(field.value);
  const fields = described.length > 1 ? described.filter(named) : described;
  for (const field of fields) field.setAttribute("aria-invalid", "true");
  if (focus) slot.scrollIntoView({ block: "nearest" });
  if (focus) fields.at(-1)?.focus();
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Whether the work went without an error. */
export async function attempt(form, work, focus = true) {
  clearErrors(form);
  try {
    await work();
    return true;
  } catch (error) {
    showError(form, error, focus);
    return false;
  }
}

/** Run once the calls pause. `work` can ask whether it is still the latest, as answers may overtake each other. */
export function debounced(work, milliseconds = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    const own = (timer = setTimeout(() => work(() => own === timer), milliseconds));
  };
}

export function summarizeOptions() {
  if (!$("#options")) return;
  const set = valuesOf($("#options"));
  const notes = [set.tls_profile || "default", set.http1 && "HTTP/1.1", set.proxy && "proxy"];
  notes.push(set.client_cert && "client certificate", set.ca_bundle && "own CA", set.insecure && "not verified");
  $("#transport-summary").textContent = notes.filter(Boolean).join(", ");
  $("#ignored-summary").textContent = [set.ignore_drift, set.volatile_headers].filter(Boolean).join(", ");
}

export function applyOptions(focus = true) {
  summarizeOptions();
  return attempt($("#options"), () => ask("options", valuesOf($("#options"))), focus);
}

/** By a button's data-action, and by a form's id. */
export const actions = {
  chooseCapture: () => $("#capture").click(),
  showTest: (link) => $(".test", link.closest(".outcome"))?.setAttribute("open", ""),
  async derive({ dataset }) {
    location = (await askJson(`history/${dataset.number}/derive`, {})).location;
  },
  async deleteReplay({ dataset }) {
    await ask(`history/${dataset.number}/delete`, {});
    if ($(".entries")) location.reload();
    else location = new URL("history", root);
  },
  async copyCurl(button) {
    const outcome = button.closest(".outcome");
    const command = await askText(button.dataset.path);
    Object.assign($(".curl", outcome), { textContent: command, hidden: false });
    const copying = navigator.clipboard.writeText(command);
    $(".said", outcome).textContent = await copying.then(() => "Copied.", () => "Copy it from below.");
  },
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (!button) return;
  $("#trouble").textContent = "";
  actions[button.dataset.action](button);
});

document.addEventListener("submit", (event) => {
  if (!event.target.id) return;
  event.preventDefault();
  $("#trouble").textContent = "";
  actions[event.target.id]?.(event.target);
});

document.addEventListener("change", async ({ target }) => {
  if (target.closest("#options")) applyOptions(false);
  if (target.name === "credentials") {
    $("#any-origin").hidden = !target.checked;
    $("[name=any_origin]").checked = false;
  }
  if (target.id === "capture" && target.files.length) {
    const [file] = target.files;
    target.value = "";
    location = (await askJson(`captures?name=${encodeURIComponent(file.name)}`, file)).location;
  }
});

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  $("#trouble").textContent = event.reason.message;
});

summarizeOptions();
