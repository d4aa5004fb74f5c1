"use strict";

// The slider has a stop for each threshold whose counts are known. A chart whose `meta` names two
// of the measures has a last trace, which follows it.
function thresholdSlider(figure, { thresholds, true_positives: hits, false_positives: alarms, own }) {
  const [slider, typed, reset] = ["[type=range]", "[type=number]", "button"].map((s) => figure.querySelector(s));
  const score = (value) => (Number.isFinite(value) ? String(+value.toPrecision(4)) : "–");
  const count = (value) => value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

  function measure(at) {
    const [tp, fp, positives, negatives] = [hits[at], alarms[at], hits[0], alarms[0]];
    return {
      counts: { tp, fp, fn: positives - tp, tn: negatives - fp },
      scores: {
        precision: tp / (tp + fp),
        recall: tp / positives,
        f1: (2 * tp) / (tp + fp + positives),
        false_positive_rate: fp / negatives,
        predicted_share: (tp + fp) / (positives + negatives),
      },
    };
  }

  function show() {
    const at = slider.valueAsNumber;
    const { counts, scores } = measure(at);
    const texts = { threshold: at === own ? score(thresholds[at]) : String(thresholds[at]) };
    for (const [name, value] of Object.entries(counts)) texts[name] = count(value);
    for (const [name, value] of Object.entries(scores)) texts[name] = score(value);
    texts.predicted_share = `${(100 * scores.predicted_share).toFixed(1)}%`;
    texts.advice = at === own ? "This is the model's threshold." : `To use it, call model.set_threshold(${thresholds[at]}).`;
    for (const output of figure.querySelectorAll("output")) output.textContent = texts[output.name];
    if (document.activeElement !== typed) typed.value = texts.threshold;
    slider.ariaValueText = texts.threshold;
    reset.disabled = at === own;
    return scores;
  }

  function moveTo(at) {
    slider.value = at;
    const scores = show();
    for (const plot of document.querySelectorAll(".plot")) {
      const { x, y } = plot.layout?.meta ?? {};
      if (x in scores) Plotly.restyle(plot, { x: [[scores[x]]], y: [[scores[y]]] }, [plot.data.length - 1]);
    }
  }

  slider.addEventListener("input", () => moveTo(slider.valueAsNumber));
  reset.addEventListener("click", () => moveTo(own));
  typed.addEventListener("input", () => {
    const gaps = thresholds.map((threshold) => Math.abs(threshold - typed.valueAsNumber));
    if (typed.value) moveTo(gaps.indexOf(Math.min(...gaps)));
  });
  show();
}
