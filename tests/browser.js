// Runs in the page under test, for browser.py.

window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));

const everywhere = (root, selector) => [
  ...root.querySelectorAll(selector),
  ...[...root.querySelectorAll("*")].flatMap((one) => (one.shadowRoot ? everywhere(one.shadowRoot, selector) : [])),
];
const pad = () => everywhere(document, "mmsign-pad")[0];

window.padSurface = () => pad().shadowRoot.querySelector("svg");

window.isInWindow = (element) => {
  const box = element.getBoundingClientRect();
  return box.height > 0 && box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight + 1 && box.right <= innerWidth;
};

window.controlNamed = (name) => {
  const root = document.querySelector("dialog[open]") ?? document;
  const wordsOf = (one) => one.ariaLabel ?? (one.matches("label") ? one.firstChild : one).textContent.trim();
  // The menu's entries come last, since a screen's own button may have the same name.
  const found = everywhere(root, "button, a, label").filter((one) => wordsOf(one) === name && one.offsetHeight);
  const best = found.find((one) => !one.closest("header")) ?? found[0];
  return best?.control ?? best ?? null;
};

let clockMs = 0;
window.touchPad = (events) => {
  const box = pad().getBoundingClientRect();
  const start = clockMs;
  for (const { type, x, y, ms, device, pointer, pressure } of events) {
    const properties = { pointerId: pointer, pointerType: device, pressure, buttons: type === "up" ? 0 : 1 };
    const event = new PointerEvent(`pointer${type}`, properties);
    clockMs = start + ms;
    // A constructor would round the places, and takes no time.
    const exact = { timeStamp: clockMs, clientX: box.left + x * box.width, clientY: box.top + y * box.width };
    for (const [name, value] of Object.entries(exact)) Object.defineProperty(event, name, { value });
    padSurface().dispatchEvent(event);
  }
};

window.takenPoints = async () => JSON.parse((await pad().take()?.text()) ?? "[]");

window.chooseFiles = (files) => {
  const transfer = new DataTransfer();
  for (const [name, base64] of files) {
    transfer.items.add(new File([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))], name));
  }
  const input = document.querySelector("input[type=file]");
  input.files = transfer.files;
  input.dispatchEvent(new Event("change"));
};

// The next request of this method reaches the service. Its answer is then lost, or held until `release()`.
window.interfere = (method, how) => {
  const real = fetch;
  window.fetch = async (url, options) => {
    if (options.method !== method) return real(url, options);
    window.fetch = real;
    const released = new Promise((resolve, reject) => {
      window.release = resolve;
      options.signal.addEventListener("abort", () => reject(options.signal.reason));
    });
    released.catch(() => {}); // A slow answer may come after the abort, which would then count as unhandled.
    const answer = await real(url, { ...options, signal: null });
    if (how === "lose") throw new TypeError("Failed to fetch");
    await released;
    return answer;
  };
};

// Makes the next time-out come soon.
window.hurry = () => {
  const real = setTimeout;
  window.setTimeout = (work, ms) => {
    window.setTimeout = real;
    return real(work, Math.min(ms, 300));
  };
};

// Notes a download's content in place of saving it.
window.catchDownload = () => {
  URL.createObjectURL = (blob) => {
    blob.text().then((text) => Object.assign(window, { downloaded: text }));
    return "#";
  };
  HTMLAnchorElement.prototype.click = () => {};
};
