// What must work without the server: looking stale, the tab's title and icon, the sound, and the theme.
window.daq = (() => {
  const STALE_MS = 3500;
  const BEEP_MS = 4000;
  const COLOURS = { good: "#1a8a44", warn: "#f0a500", bad: "#d92d33", "": "#7d8794" };
  const flags = document.documentElement.classList;
  let last = { title: "daq", tone: "", stale: false, reasons: [] };
  let lastBeat = performance.now(); // What came with the page itself gets old too, if the socket never opens.
  let hasHeard = false;
  let lastBeep = -BEEP_MS;
  let heard = new Set();
  let audio = null;

  const isOffline = () => performance.now() - lastBeat > STALE_MS || (hasHeard && !window.socket.connected);
  const reasons = () => (isOffline() && !last.final ? [...last.reasons, "offline"] : last.reasons);
  const wantsSound = () => localStorage.getItem("daq-sound") === "on";

  function beep() {
    lastBeep = performance.now();
    [880, 660, 880].forEach((frequency, index) => {
      const tone = new OscillatorNode(audio, { frequency, type: "square" });
      tone.connect(new GainNode(audio, { gain: 0.2 })).connect(audio.destination);
      tone.start(audio.currentTime + 0.25 * index);
      tone.stop(audio.currentTime + 0.25 * index + 0.2);
    });
  }

  function show() {
    const offline = isOffline();
    flags.toggle("offline", offline);
    flags.toggle("stale", offline || last.stale);
    document.title = offline ? `${last.final ? "Ended" : "NO CONNECTION"} · was ${last.title}` : last.title;
    const colour = encodeURIComponent(COLOURS[offline && !last.final ? "bad" : last.tone]);
    const icon = `data:image/svg+xml,<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1" fill="${colour}"/></svg>`;
    const link = document.querySelector("link[rel~=icon]");
    if (link.getAttribute("href") !== icon) link.setAttribute("href", icon);

    if (wantsSound()) audio ??= new AudioContext();
    heard = new Set(reasons().filter((reason) => heard.has(reason)));
    const ringing = wantsSound() && reasons().length > heard.size;
    const blocked = wantsSound() && audio.state !== "running"; // Until the first click after a page has loaded.
    document.documentElement.dataset.sound = blocked ? "blocked" : ringing ? "ringing" : wantsSound() ? "on" : "off";
    if (ringing && !blocked && performance.now() - lastBeep > BEEP_MS) beep();
  }

  const reportHidden = () => emitEvent("hidden", document.hidden);
  const setTheme = () => localStorage.getItem("daq-theme") && setDark(localStorage.getItem("daq-theme") === "dark");
  let shownAtClick = "off";

  setInterval(show, 250);
  document.addEventListener("visibilitychange", reportHidden);
  document.addEventListener("pointerdown", () => {
    shownAtClick = document.documentElement.dataset.sound;
    heard = new Set(reasons());
    audio?.resume();
  });
  window.addEventListener("beforeunload", (event) => daq.unsaved && !isOffline() && event.preventDefault());

  return {
    unsaved: false,
    beat(signals) {
      if (!hasHeard) {
        setTheme();
        window.socket.on("disconnect", show); // In a tab that is not in front, timers may wait a minute.
      }
      if (isOffline() || (!hasHeard && document.hidden)) reportHidden();
      if (signals.view !== last.view) history.replaceState(null, "", `?view=${signals.view}`);
      last = signals;
      lastBeat = performance.now();
      hasHeard = true;
      show();
    },
    toggleSound() {
      // A click that silences the alarm, or that lets the browser play, must not also turn the sound off.
      if (!["ringing", "blocked"].includes(shownAtClick)) localStorage.setItem("daq-sound", wantsSound() ? "off" : "on");
      show();
      if (wantsSound() && shownAtClick === "off") beep();
      shownAtClick = "on";
    },
    toggleTheme() {
      localStorage.setItem("daq-theme", document.body.classList.contains("body--dark") ? "light" : "dark");
      setTheme();
    },
    brief(number) {
      if (typeof number !== "number") return "";
      const [size, prefix] = [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e4, "k"]].find(([each]) => Math.abs(number) >= each) ?? [1, ""];
      return Number((number / (prefix === "k" ? 1e3 : size)).toPrecision(5)) + prefix;
    },
  };
})();
