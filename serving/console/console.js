"use strict";
const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const when = (time) => (time ? new Date(time).toLocaleString() : "never");
const signerPath = (name) => `signers/${encodeURIComponent(name)}`;
const PAGE = 100;

function say(text, mood = "") {
  $("#status").textContent = text;
  $("#status").className = mood;
}

async function request(path, options = {}) {
  const response = await fetch(`v1/${path}`, { ...options, headers: { Authorization: `Bearer ${sessionStorage.key}` } });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `The service answered ${response.status}.`);
}
const call = async (path, options) => (await request(path, options)).json();
const guarded = (action) => async (event) => {
  const button = event?.submitter ?? event?.currentTarget ?? {};
  event?.preventDefault();
  button.disabled = true;
  await action().catch((error) => say(error.message, "bad"));
  button.disabled = false;
};

// The pad

const pad = $("#pad");
const ink = pad.getContext("2d");
let points = [];
let pointer = null;

function addPoint(event, down) {
  const box = pad.getBoundingClientRect();
  const [x, y] = [event.clientX - box.left, event.clientY - box.top].map((at) => (at * pad.width) / box.width);
  const last = points.at(-1);
  if (last?.pen_down && down) line(ink, [last.x, -last.y], [x, y], "#14213d", 2 + 5 * event.pressure);
  // Only a stylus measures pressure. A mouse or finger reports a constant.
  points.push({ t_ms: event.timeStamp, x, y: -y, pen_down: down, pressure: event.pointerType === "pen" ? event.pressure : null });
}
function line(context, from, to, colour, width) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
  context.beginPath();
  context.moveTo(...from);
  context.lineTo(...to);
  context.stroke();
}
function clear() {
  points = [];
  ink.clearRect(0, 0, pad.width, pad.height);
  $("#files").value = "";
}
pad.onpointerdown = (event) => {
  if (pointer !== null) return; // A resting palm is not a second pen.
  pointer = event.pointerId;
  pad.setPointerCapture(pointer);
  addPoint(event, 1);
};
pad.onpointermove = (event) => {
  if (event.pointerId !== pointer) return;
  const fine = event.getCoalescedEvents?.() ?? [];
  for (const one of fine.length ? fine : [event]) addPoint(one, 1);
};
pad.onpointerup = pad.onpointercancel = (event) => {
  if (event.pointerId !== pointer) return;
  pointer = null;
  points.push({ ...points.at(-1), t_ms: event.timeStamp + 1, pen_down: 0 });
};

async function submit(action) {
  const name = $("#signer").value.trim();
  const body = new FormData();
  if (!name) throw new Error("Name the signer first.");
  if (points.length) body.append("file", new Blob([JSON.stringify(points)]), "the signature");
  for (const file of $("#files").files) body.append("file", file);
  for (const file of $("#config").files) body.append("config", file);
  if (!body.has("file")) throw new Error("Sign on the pad, or choose a file.");
  $("#comparison").hidden = true;
  $("#basis").textContent = "";
  say("Working…");
  const answer = await call(`${signerPath(name)}/${action}`, { method: "POST", body });
  clear();
  return answer;
}

function draw({ sensor, questioned, departure, references }) {
  const canvas = $("#drawing");
  const context = canvas.getContext("2d");
  const every = [questioned, ...references].flat();
  const [across, up] = [0, 1].map((axis) => every.map((point) => point[axis]).sort((a, b) => a - b));
  let scales = [canvas.width / (across.at(-1) - across[0]), canvas.height / (up.at(-1) - up[0])];
  if (sensor === "pen") scales = scales.map(() => Math.min(...scales));
  const place = ([x, y]) => [
    canvas.width / 2 + 0.92 * scales[0] * (x - (across[0] + across.at(-1)) / 2),
    canvas.height / 2 - 0.92 * scales[1] * (y - (up[0] + up.at(-1)) / 2),
  ];
  const trace = (path, colour, width) =>
    path.forEach((point, at) => {
      if (at && point[2] > 0.5 && path[at - 1][2] > 0.5) line(context, place(path[at - 1]), place(point), colour(at), width);
    });
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const reference of references) trace(reference, () => "#d3d8df", 3);
  trace(questioned, (at) => `hsl(${215 + 145 * departure[at]} 80% 45%)`, 5);
  $("#comparison").hidden = false;
}

$("#clear").onclick = clear;
$("#enrol").onclick = guarded(async () => {
  const signer = await submit("signatures");
  const held = `${signer.id} has ${signer.references.length} reference${signer.references.length > 1 ? "s" : ""}.`;
  const advice = signer.quality.map(({ sensor, grade, advice }) => `Quality by ${sensor} is ${grade}: ${advice}.`);
  say(["Enrolled.", held, ...advice].join(" "), signer.quality.some(({ grade }) => grade === "weak") ? "" : "good");
});
$("#verify").onclick = guarded(async () => {
  const verdict = await submit("verify?draw=true");
  const undecided = { sign_again: "Sign again", review: "Under review" }[verdict.reason];
  const figures = verdict.score === undefined ? "" : ` Score ${verdict.score.toFixed(2)}, threshold ${verdict.threshold.toFixed(2)}.`;
  say(`${verdict.accepted ? "Accepted" : (undecided ?? "Rejected")}: ${verdict.message}.${figures}`, verdict.accepted ? "good" : undecided ? "" : "bad");
  if (verdict.calibration) $("#basis").textContent = `Model ${verdict.model_version}, calibrated on ${verdict.calibration}.`;
  if (verdict.drawing) draw(verdict.drawing);
});

// The lists

function fill(table, headings, rows) {
  table.replaceChildren();
  for (const [number, cells] of [headings, ...rows].entries()) {
    const row = table.insertRow();
    // Strings are appended as text, never parsed as markup.
    for (const cell of cells) row.appendChild(document.createElement(number ? "td" : "th")).append(...[cell ?? ""].flat());
  }
}
function button(label, action) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick: guarded(action) });
}
// The question is text, or a function that works it out from the path.
function remover(label, question, path, afterwards) {
  return button(label, async () => {
    const asked = typeof question === "function" ? await question(path) : question;
    return confirm(asked) && (await call(path, { method: "DELETE" })) && afterwards();
  });
}
async function removalQuestion(path) {
  const others = (await call(`${path}?dry_run=true`, { method: "DELETE" })).removed.length - 1;
  return `Remove this reference${others ? `, and ${others} drift updates that rest on it` : ""}?`;
}
async function showReferences(name) {
  const { references, delayed_until } = await call(signerPath(name));
  const refresh = () => showReferences(name);
  const lift = delayed_until ? remover("Lift delay", `Let ${name} try again now?`, `${signerPath(name)}/delay`, refresh) : "";
  fill($("#references"), [`References of ${name}`, "Label", "Origin", "Made", lift], references.map((one) => [
    one.sensor, one.label, one.origin, when(one.created),
    remover("Remove", removalQuestion, `${signerPath(name)}/signatures/${one.id}`, refresh),
  ]));
}
const pages = {
  async sign() {},
  async signers(after = "") {
    const signers = await call(`signers?limit=${PAGE}&after=${encodeURIComponent(after)}`);
    $("#references").replaceChildren();
    $("#more").hidden = signers.length < PAGE;
    $("#more").onclick = guarded(() => pages.signers(signers.at(-1).id));
    fill($("#signers table"), ["Signer", "References", "Enrolled", ""], signers.map(({ id, references, created }) => [
      id, references, when(created),
      [button("Show", () => showReferences(id)), remover("Delete", `Delete ${id} and all their signatures for good?`, signerPath(id), () => pages.signers(after))],
    ]));
  },
  async stations() {
    fill($("#stations table"), ["Name", "Key", "Role", "Last active", ""], (await call("keys")).map((key) => [
      key.name, key.id, key.role, when(key.last_used),
      key.revoked ? "revoked" : key.expires && new Date(key.expires) < new Date() ? "expired" : remover("Revoke", `Revoke key ${key.id} for good?`, `keys/${key.id}`, pages.stations),
    ]));
  },
  async audit() {
    fill($("#audit table"), ["Time", "Key", "Action", "Signer", "Outcome", "Score", "Model"], (await call("audit")).map((event) => [
      when(event.time), event.station ?? event.actor, event.action, event.signer, event.outcome, event.score?.toFixed(2), event.model_version,
    ]));
  },
};
async function show(page) {
  for (const section of all("section")) section.hidden = section.id !== page;
  for (const tab of all("nav button")) tab.setAttribute("aria-current", tab.dataset.page === page);
  say(page === "sign" ? "Name a signer, and sign." : "");
  await pages[page]();
}
for (const tab of all("nav button")) tab.onclick = guarded(() => show(tab.dataset.page));
$("#export").onclick = guarded(async () => {
  const href = URL.createObjectURL(await (await request("audit.csv")).blob());
  Object.assign(document.createElement("a"), { href, download: "audit.csv" }).click();
});

// The key, which lasts as long as the tab

async function enter(key) {
  $("#login").hidden = false;
  if (!key) return;
  sessionStorage.key = key;
  const me = await call("me");
  $("#who").textContent = `${me.tenant} (${me.role})`;
  $("#login").hidden = true;
  $("nav").hidden = $("#leave").hidden = false;
  for (const element of all(".admin")) element.hidden = me.role !== "admin" && !element.classList.contains(me.role);
  await show("sign");
}
$("#login").onsubmit = guarded(() => enter($("#key").value.trim()));
$("#leave").onclick = () => {
  sessionStorage.clear();
  location.reload();
};
const linked = new URLSearchParams(location.hash.slice(1)).get("key");
history.replaceState(null, "", location.pathname);
guarded(() => enter(linked ?? sessionStorage.key))();
