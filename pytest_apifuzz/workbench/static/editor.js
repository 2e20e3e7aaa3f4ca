import { $, $$, actions, applyOptions, ask, askJson, askText, attempt, clearErrors, debounced, showError, valuesOf } from "./common.js";
import { keeper } from "./drafts.js";

const form = $("#request");
const fields = form.elements;
const { call, draft, harmless } = JSON.parse(form.dataset.state);
let capturedUrl;
let optIns = {};
let sentSinceEdit = false;
let cancel;
/** `shown` and `in_flight` are the tickets of sends; `old` says why the result is not that of the present request. */
const state = { shown: "", in_flight: "", old: "" };
const kept = keeper(call ?? "new", () => ({ ...state, edit: $("#edited").hidden ? null : edit() }));

function addHeader(name = "", value = "") {
  const row = $("#header").content.firstElementChild.cloneNode(true);
  [row.children[0].value, row.children[1].value] = [name, value];
  return $("#headers").appendChild(row);
}

function fill({ headers, senders, captured_url = capturedUrl, ...texts }) {
  for (const name of ["method", "url", "body", "timeout"]) fields[name].value = texts[name];
  $$(".steps select").forEach((select, index) => (select.value = senders[index] ?? "user"));
  $("#headers").replaceChildren();
  for (const header of headers) addHeader(...header);
  capturedUrl = captured_url;
  edited();
}

function edit() {
  const rows = $$("#headers .line").map(({ children: [name, value] }) => [name.value.trim(), value.value]);
  const senders = $$(".steps select").map((select) => select.value);
  return { ...valuesOf(form), call, senders, headers: rows.filter(([name, value]) => name || value) };
}

/** With the ticks that say what the request is. A confirmation is never brought back. */
function restore({ credentials = false, bodies = false, keeps_finding = true, ...texts }) {
  optIns = { credentials, bodies };
  for (const [name, checked] of Object.entries({ ...optIns, keeps_finding })) if (fields[name]) fields[name].checked = checked;
  if (fields.credentials) $("#any-origin").hidden = !credentials;
  fields.confirmed.checked = fields.lend_credentials.checked = false;
  fill(texts);
}

function markOld(why) {
  state.old = why;
  Object.assign($("#old"), { textContent: why, hidden: !why });
  $("#result").classList.toggle("old", Boolean(why));
  kept.keep();
}

const earlierResult = (why) => (state.shown ? `Old result, from an earlier send. ${why}` : "");

function changed() {
  $("#edited").hidden = false;
  markOld(earlierResult("The request has changed since."));
}

function show(ticket, markup) {
  if (!markup) return;
  $("#result").innerHTML = markup;
  state.shown = ticket;
}

/** Shows that the send with this ticket is in flight, until `answer` has given its result or it is cancelled. */
async function waitFor(ticket, answer) {
  const [started, controller] = [Date.now(), new AbortController()];
  const tick = () => ($("#waited").textContent = `${Math.floor((Date.now() - started) / 1000)} s`);
  const clock = setInterval(tick, 250);
  cancel = () => ask("cancel", { ticket }).then(() => controller.abort());
  tick();
  $("#in-flight").hidden = false;
  $("#result").ariaBusy = $("#send").ariaDisabled = "true";
  state.in_flight = ticket;
  kept.keep();
  await attempt(form, async () => {
    try {
      show(ticket, await answer({ signal: controller.signal }));
    } catch (error) {
      if (!controller.signal.aborted) throw error;
    }
  });
  clearInterval(clock);
  if (leaving) return; // The browser has broken off the request, and the next page will take it up.
  $("#in-flight").hidden = true;
  $("#result").ariaBusy = $("#send").ariaDisabled = "false";
  state.in_flight = "";
  const cancelled = "Cancelled. A request that had already left may still take effect, and its answer goes to the history.";
  if (state.shown === ticket) markOld("");
  else markOld(controller.signal.aborted ? `${cancelled} ${earlierResult("")}` : earlierResult("The last one was refused."));
}

let leaving = false;
addEventListener("beforeunload", () => (leaving = true));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

/** Also checks the request as it is typed. */
const preview = debounced(async (isLatest) => {
  const [markup, error] = await (fields.url.value ? askText("preview", edit()) : Promise.resolve("")).then(
    (text) => [text],
    (problem) => ["", problem],
  );
  if (!isLatest()) return;
  $("#preview").innerHTML = markup;
  $("#notes").replaceChildren(...$$("#preview .notes"));
  $("#lending").hidden = !$("#notes .withheld") && !fields.lend_credentials.checked;
  if (sentSinceEdit) return; // What the send was refused for stays on show.
  clearErrors(form);
  if (error) showError(form, error, false);
});

function edited() {
  if (origin() !== lentTo) fields.lend_credentials.checked = false;
  $("#confirmation").hidden = harmless.includes(fields.method.value.trim().toUpperCase());
  for (const row of $$("#headers .line")) row.classList.toggle("dropped", row.children[1].value.includes("[redacted]"));
  sentSinceEdit = false;
  preview();
}

async function reopen() {
  const before = optIns;
  optIns = { credentials: fields.credentials.checked, bodies: fields.bodies.checked };
  await attempt(form, async () => fill(await askJson("reopen", { edit: edit(), before })));
  changed();
}

async function showVariables(path, data) {
  $("#variables").innerHTML = await askText(path, data);
  edited();
}

const origin = () => fields.url.value.match(/^[^/]*\/\/[^/?#]*/)?.[0];
let lentTo;
form.addEventListener("input", ({ target }) => {
  if (target.name === "method") fields.confirmed.checked = false;
  if (target.name === "lend_credentials") lentTo = origin();
  if (target.name === "credentials" || target.name === "bodies") return (ready = ready.then(reopen));
  edited();
  if (target.type !== "checkbox" || target.name === "keeps_finding") changed();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit();
  }
});

Object.assign(actions, {
  async request() {
    if ($("#result").ariaBusy === "true") return;
    const ticket = crypto.randomUUID();
    await waitFor(ticket, async (options) => {
      await ready;
      sentSinceEdit = true;
      return (await applyOptions()) && askText("send", { ...edit(), ticket }, options);
    });
    if (state.shown === ticket) $("#result .verdict").scrollIntoView({ block: "nearest" });
  },
  resetUrl() {
    fields.url.value = capturedUrl;
    edited();
    changed();
  },
  cancel: () => cancel(),
  discard() {
    restore(draft);
    $("#edited").hidden = true;
    markOld(earlierResult("The request has changed since."));
    fields.url.focus();
  },
  addHeader: () => $("input", addHeader()).focus(),
  removeHeader(button) {
    button.parentElement.remove();
    $("[data-action=addHeader]").focus();
    edited();
    changed();
  },
  variable: (own) => attempt(own, () => showVariables("variables", valuesOf(own)).then(() => own.reset())),
  deleteVariable: (button) => showVariables("variables/delete", { name: button.dataset.name }),
  pick({ dataset: { source } }) {
    const { elements } = Object.assign($("#extraction"), { hidden: false });
    elements.source.value = source;
    elements.name.value = source.match(/[A-Za-z_][\w-]*(?=[\W\d]*$)/)?.[0] ?? "";
    elements.name.focus();
    elements.name.select();
  },
  extraction: (own) =>
    attempt(own, async () => {
      await showVariables(own.dataset.path, valuesOf(own));
      $("#result .said").textContent = `Saved as {{ ${own.elements.name.value.trim()} }}`;
      own.hidden = true;
      $("#result [data-action=pick]").focus();
    }),
});

async function resume() {
  const { edit: edits, shown, in_flight, old } = await kept.read();
  if (edits && $("#edited").hidden) {
    restore(edits);
    $("#edited").hidden = false;
  }
  if (shown) show(shown, await askText(`sent?ticket=${shown}`));
  if (old) markOld(old);
  if (in_flight) waitFor(in_flight, (options) => askText(`sent?ticket=${in_flight}`, undefined, options));
}

fill(draft);
let ready = resume();
$("#variables").innerHTML = await askText("variables");
