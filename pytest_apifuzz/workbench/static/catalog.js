import { $, $$, actions, applyOptions, ask, askJson, askText, attempt, counted, debounced, summarizeOptions, valuesOf } from "./common.js";

const search = $("[name=q]");
let run = null; // While calls are being sent.

search.addEventListener("input", debounced(async (isLatest) => {
  const address = new URL(location);
  address.searchParams.set("q", search.value);
  address.searchParams.delete("start");
  const page = new DOMParser().parseFromString(await askText(address), "text/html");
  if (!isLatest() || run) return;
  for (const part of ["#routes", "#calls"]) $(part).replaceWith($(part, page));
  history.replaceState(null, "", address);
  summarizeOptions();
  showLatestRun();
}));

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
  } else if (step && event.target.closest("aside")) {
    event.preventDefault();
    const stops = [search, ...$$("#routes a")];
    stops[stops.indexOf(event.target) + step]?.focus();
  }
});

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function setCells(row, cells) {
  $$("td", row).slice(4).forEach((cell) => cell.remove());
  row.insertAdjacentHTML("beforeend", cells);
}

const boxOf = (row) => $("input", row);
const selectedRows = () => $$("[data-call]").filter((row) => boxOf(row).checked);

function showSelection() {
  const [rows, start] = [selectedRows(), $("#start")];
  const requests = rows.reduce((sum, row) => sum + Number(row.dataset.steps), 0);
  const setUp = requests > rows.length ? ` and ${counted(requests - rows.length, "set-up step")}: ${requests} requests` : "";
  const all = rows.length === $$("[data-call]").length;
  Object.assign($("#all"), { checked: all, indeterminate: !all && rows.length > 0 });
  $("#confirmation span").textContent = `Yes, send ${counted(rows.length, "call")}${setUp}`;
  start.textContent = start.dataset.wording.replace("%s", all ? start.dataset.all : `the ${rows.length} selected`);
  start.disabled = !rows.length;
}

document.addEventListener("change", ({ target }) => {
  if (!target.closest(".calls")) return;
  if (target.id === "all") $$("[data-call]").forEach((row) => (boxOf(row).checked = target.checked));
  $("[name=confirmed]").checked = false; // It was for another number of requests.
  showSelection();
});

function showTotals({ verdicts = {}, remaining, remaining_requests }, ended = false) {
  const usual = $("#calls").dataset.verdicts.split(",").map((name) => [name, 0]);
  const counts = Object.entries({ ...Object.fromEntries(usual), ...verdicts });
  const done = counts.reduce((sum, [, count]) => sum + count, 0);
  const ending = !ended ? "" : remaining ? ". Stopped." : ". Done.";
  Object.assign($("progress"), { hidden: false, max: done + remaining, value: done });
  $("#totals").textContent = `${done} of ${done + remaining}: ${counts.map(([name, count]) => `${count} ${name}`).join(", ")}${ending}`;
  $("#resume").hidden = !(ended && remaining);
  const setUp = remaining_requests > remaining ? ` (${remaining_requests} requests)` : "";
  $("#resume").textContent = `Continue with the other ${counted(remaining, "call")}${setUp}`;
}

/** The server keeps each run, so that neither a reload nor Back loses it. */
async function showLatestRun() {
  const view = $("#calls");
  if (!view.dataset.run) return;
  const progress = await askJson(`progress?run=${view.dataset.run}`);
  if (run || !view.isConnected) return;
  for (const row of $$("[data-call]")) {
    boxOf(row).checked = row.dataset.call in progress.rows;
    if (progress.rows[row.dataset.call]) setCells(row, progress.rows[row.dataset.call]);
  }
  showSelection();
  showTotals(progress, true);
}

async function sendRemaining() {
  $("#stop").hidden = false;
  $("#resume").hidden = true;
  $("#stop").focus();
  // The server takes a batch at a time. One that brings no row ends the run.
  for (let more = true; more && !run.stopped; ) {
    more = false;
    for await (const line of linesOf(await ask(`${run.path}/batch`, {}))) {
      if (line.message) throw line;
      const row = $(`[data-call="${line.call}"]`); // A search may hide it.
      if (row) setCells(row, line.cells);
      showTotals(line);
      more = line.remaining > 0;
    }
  }
}

/** `begin` starts or resumes a run, and gives its number. */
async function replay(begin) {
  const controls = [search, $("#start"), $("#resume"), ...$$(".calls input")];
  controls.forEach((control) => (control.disabled = true));
  if (await applyOptions()) {
    await attempt($("#bulk"), async () => {
      run = { path: `runs/${($("#calls").dataset.run = await begin())}`, stopped: false };
      await sendRemaining();
    });
  }
  const [began, hadFocus] = [run, document.activeElement === $("#stop")];
  run = null;
  controls.forEach((control) => (control.disabled = false));
  $("#stop").hidden = true;
  if (!began) return;
  $("[name=confirmed]").checked = false; // It covered this run only.
  await showLatestRun();
  if (hadFocus) $($("#resume").hidden ? "#start" : "#resume").focus();
}

Object.assign(actions, {
  bulk: (form) =>
    replay(async () => {
      const rows = selectedRows();
      const started = await askJson("runs", { ...valuesOf(form), calls: rows.map((row) => row.dataset.call) });
      rows.forEach((row) => setCells(row, "<td></td><td></td>"));
      showTotals({ remaining: rows.length });
      return started.run;
    }),
  resume: () => replay(() => ask(`runs/${$("#calls").dataset.run}/resume`, {}).then(() => $("#calls").dataset.run)),
  stop() {
    run.stopped = true;
    return ask(`${run.path}/stop`, {});
  },
  async closeFile({ dataset }) {
    await ask(`captures/${dataset.number}/close`, {});
    location.reload();
  },
});

addEventListener("pagehide", () => run && navigator.sendBeacon(`${run.path}/stop`));
$("#routes [aria-current]")?.scrollIntoView({ block: "nearest" });
showLatestRun();
