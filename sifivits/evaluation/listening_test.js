// A blind A/B test over the clips of the page. Nothing leaves the browser until it is saved.
const data = JSON.parse(document.getElementById("data").textContent);
const element = (id) => document.getElementById(id);
const STORAGE_KEY = `sifivits-listening-test-${data.id}`;
const SIDES = ["a", "b"];
const VOTES = ["prefer-a", "prefer-b", "equal"];
const HEARD_FRACTION = 0.9; // a listener may stop a clip in the silence at its end

const heard = new Set(); // the sides of the current pair
let state = stored() ?? newState();

function shuffled(items) {
  const result = [...items];
  for (let last = result.length - 1; last > 0; last--) {
    const other = Math.floor(Math.random() * (last + 1));
    [result[last], result[other]] = [result[other], result[last]];
  }
  return result;
}

function newState() {
  const pairs = data.voices.flatMap((_, a) => data.voices.slice(0, a).map((_, b) => [a, b]));
  const all = data.texts.flatMap((_, sentence) =>
    pairs.map((pair) => ({ sentence, voices: shuffled(pair) })),
  );
  return { trials: shuffled(all), answers: [], testing: false };
}

// A browser may forbid storage. The test then works from memory, and says so.
function withStorage(action) {
  try {
    return action(localStorage);
  } catch (error) {
    element("unsaved").textContent =
      `This browser cannot store your answers (${error.name}), so a reload loses them. ` +
      "Save the answers before you leave the page.";
    element("unsaved").hidden = false;
    return null;
  }
}

function stored() {
  return withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY)));
}

// Every change goes through here, so that the page and the storage always agree.
function update(changes) {
  state = { ...state, ...changes };
  state.testing &&= state.answers.length < state.trials.length;
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(state)));
  show();
}

function show() {
  const { trials, answers, testing } = state;
  pauseAllExcept(null);
  element("test").hidden = !testing;
  element("report").hidden = testing;
  element("results").hidden = testing || !answers.length;
  element("start").hidden = answers.length === trials.length;
  element("start").textContent = `${answers.length ? "Continue the" : "Start a"} blind A/B test`;
  if (testing) showTrial();
  else showResults();
}

function showTrial() {
  const { trials, answers } = state;
  const { sentence, voices } = trials[answers.length];
  element("progress").textContent = `Pair ${answers.length + 1} of ${trials.length}`;
  element("text").textContent = data.texts[sentence];
  element("undo").disabled = !answers.length;
  SIDES.forEach((id, side) => (element(id).src = element(`clip-${sentence}-${voices[side]}`).src));
  heard.clear();
  showVotes();
}

function showVotes() {
  const unheard = SIDES.filter((id) => !heard.has(id)).map((id) => id.toUpperCase());
  for (const id of VOTES) element(id).disabled = unheard.length > 0;
  element("hint").textContent = unheard.length
    ? `Play ${unheard.join(" and ")} to the end before you choose.`
    : "Choose one, or play the clips again.";
}

function noteProgress({ target: clip }) {
  let seconds = 0;
  for (let range = 0; range < clip.played.length; range++) {
    seconds += clip.played.end(range) - clip.played.start(range);
  }
  if (!heard.has(clip.id) && (clip.ended || seconds >= HEARD_FRACTION * clip.duration)) {
    heard.add(clip.id);
    showVotes();
  }
}

function pauseAllExcept(playing) {
  for (const clip of document.querySelectorAll("audio")) if (clip !== playing) clip.pause();
}

function answer(side) {
  const { sentence, voices } = state.trials[state.answers.length];
  const [a, b] = voices.map((voice) => data.voices[voice]);
  const given = { text: data.texts[sentence], a, b, preferred: [a, b][side] ?? null };
  update({ answers: [...state.answers, given] });
}

function undo() {
  update({ answers: state.answers.slice(0, -1), testing: true });
}

function discard() {
  if (confirm("Discard your answers? This cannot be undone.")) update(newState());
}

function startIfBlind() {
  if (location.hash === "#blind") update({ testing: true });
}

// The two-sided sign test: how often chance alone gives a split that is at least this uneven.
function pValue(wins, losses) {
  const count = wins + losses;
  let [term, total] = [0.5 ** count, 0];
  for (let taken = 0; taken <= Math.min(wins, losses); taken++) {
    total += term;
    term *= (count - taken) / (taken + 1);
  }
  return Math.min(1, 2 * total);
}

function summary(answers) {
  return data.voices.flatMap((first, index) =>
    data.voices.slice(index + 1).map((second) => {
      const own = answers.filter(({ a, b }) => [a, b].includes(first) && [a, b].includes(second));
      const count = (voice) => own.filter(({ preferred }) => preferred === voice).length;
      const wins = [count(first), count(second)];
      return { voices: [first, second], wins, ties: count(null), p: pValue(...wins) };
    }),
  );
}

function showResults() {
  const { trials, answers } = state;
  const results = summary(answers);
  const lines = results.map(({ voices, wins, ties, p }) => {
    const line = document.createElement("li");
    const verdict = p < 0.05 ? "This is unlikely to be chance" : "This may be chance";
    line.textContent =
      `${voices[0]} won ${wins[0]}, ${voices[1]} won ${wins[1]}, and ${ties} were equal. ` +
      `${verdict} (p = ${p.toFixed(3)}).`;
    return line;
  });
  element("answered").textContent = `Pairs answered: ${answers.length} of ${trials.length}.`;
  element("summary").replaceChildren(...lines);
  const content = JSON.stringify({ answers, summary: results }, null, 2);
  element("save").href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
}

// The second click of a double click would act on whatever the first click has put there.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button, a")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
document.addEventListener("play", (event) => pauseAllExcept(event.target), { capture: true });
for (const id of SIDES) element(id).ontimeupdate = element(id).onended = noteProgress;
VOTES.forEach((id, side) => (element(id).onclick = () => answer(side)));
element("start").onclick = () => update({ testing: true });
element("finish").onclick = () => update({ testing: false });
element("undo").onclick = element("reopen").onclick = undo;
element("discard").onclick = discard;
window.onhashchange = startIfBlind;
// Otherwise a second tab would overwrite the answers that were given in this one.
window.onstorage = ({ key }) => {
  if (key !== STORAGE_KEY) return;
  state = stored() ?? newState();
  show();
};
show();
startIfBlind();
