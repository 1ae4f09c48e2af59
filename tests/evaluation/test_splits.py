"""Folds, a held-out share and a test file, against scikit-learn on the same splits."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from nbstream.core.counts import Counts
from nbstream.evaluation import splits
from tests.evaluation.helpers import (
    PIPELINES,
    assert_figures,
    assert_rates,
    evaluate,
    fitted_scores,
    messages,
    run,
    write,
)
from tests.oracle import assert_close

DATA = messages(150)
LABELS = [each["label"] for each in DATA]


def assert_folds_equal_batch_fits(data, lines, *setting):
    assert [(line["id"], line["true_label"]) for line in lines] == [
        (each["id"], each["label"]) for each in data
    ]
    folds = [line["fold"] for line in lines]
    for fold in set(folds):
        learned = [each for each, own in zip(data, folds, strict=True) if own != fold]
        tested = [each for each, own in zip(data, folds, strict=True) if own == fold]
        actual = [line["log_scores"] for line in lines if line["fold"] == fold]
        assert_close(actual, fitted_scores(learned, tested, *setting))


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (7, 1), (10, 2**32 - 1)])
def test_the_folds_are_those_of_stratified_k_fold(count, seed):
    folds = splits.k_folds(LABELS, count, seed)
    theirs = StratifiedKFold(count, shuffle=True, random_state=seed).split(DATA, LABELS)
    assert [np.flatnonzero(folds == fold).tolist() for fold in range(count)] == [
        tested.tolist() for _, tested in theirs
    ]


@pytest.mark.parametrize("rule", PIPELINES)
def test_each_fold_is_scored_as_by_a_fit_on_the_others(rule):
    figures, lines = evaluate(DATA, "--folds", 4, "--rule", rule, "--alpha", 0.5, "--beta", 2)
    assert_folds_equal_batch_fits(DATA, lines, rule, 0.5)
    assert_figures(figures, lines, beta=2)
    majority = Counter(LABELS).most_common(1)[0][0]
    assert figures["baseline"]["label"] == majority
    assert_rates(figures["baseline"], LABELS, [majority] * len(DATA), beta=2)


@pytest.mark.parametrize("rule", ["multinomial", "tfidf-l2"])
def test_the_folds_of_the_sms_corpus_give_what_cross_validate_gives(sms, rule):
    figures, _ = evaluate(sms, "--folds", 5, "--seed", 3, "--rule", rule)
    theirs = cross_validate(
        make_pipeline(*(step() for step in PIPELINES[rule])),
        [each["text"] for each in sms],
        [each["label"] for each in sms],
        cv=StratifiedKFold(5, shuffle=True, random_state=3),
        scoring={"accuracy": "accuracy", "f_score": "f1_macro"},
    )
    for name in ("accuracy", "f_score"):
        assert [fold[name] for fold in figures["folds"]] == pytest.approx(theirs[f"test_{name}"])
        assert figures["fold_mean"][name] == pytest.approx(theirs[f"test_{name}"].mean())
        assert figures["fold_deviation"][name] == pytest.approx(theirs[f"test_{name}"].std())


def test_each_message_is_counted_three_times_however_many_folds_there_are(monkeypatch):
    moved, add = [], Counts.add

    def counting(self, delta, sign=1):
        moved.extend(delta.get("documents", {}).values())
        add(self, delta, sign)

    monkeypatch.setattr(Counts, "add", counting)
    evaluate(DATA, "--folds", 20)
    assert len(DATA) <= sum(moved) <= 3 * len(DATA)


def test_a_class_smaller_than_the_folds_is_named_and_still_measured():
    data = [*DATA, {"id": "x", "text": "w1 lonely", "label": "rare"}]
    figures, lines = evaluate(data, "--folds", 3)
    assert "'rare' has 1" in figures["notes"][0]
    assert_folds_equal_batch_fits(data, lines)
    assert "rare" not in lines[-1]["log_scores"]
    assert figures["classes"]["rare"]["recall"] == 0


def test_the_roc_area_ranks_messages_whose_probabilities_have_saturated():
    data = [each | {"text": f"{each['text']} " * 300} for each in messages(80, ("ham", "spam"))]
    figures, lines = evaluate(data, "--folds", 3, "--alpha", 100)
    spam = [line["true_label"] == "spam" for line in lines]
    leads = [line["log_scores"]["spam"] - line["log_scores"]["ham"] for line in lines]
    rounded = [line["probabilities"]["spam"] for line in lines]
    assert figures["roc_area"] == pytest.approx(metrics.roc_auc_score(spam, leads), abs=1e-12)
    assert figures["roc_area"] != pytest.approx(metrics.roc_auc_score(spam, rounded), abs=1e-3)


def test_equal_scores_share_their_rank():
    data = [each | {"text": each["text"].split()[0]} for each in messages(150, ("ham", "spam"))]
    figures, lines = evaluate(data, "--test-size", 0.5)
    assert len({line["probabilities"]["spam"] for line in lines}) < len(lines) / 2
    assert_figures(figures, lines)


@pytest.mark.parametrize("rule", ["multinomial", "tfidf-l2"])
def test_a_held_out_share_is_stratified_and_never_learned(rule):
    figures, lines = evaluate(DATA, "--test-size", 0.2, "--rule", rule)
    ids = {line["id"] for line in lines}
    tested = [each for each in DATA if each["id"] in ids]
    learned = [each for each in DATA if each["id"] not in ids]
    assert (len(tested), figures["method"]["learned"]) == (30, 120)
    for label, size in Counter(LABELS).items():
        assert abs(figures["classes"][label]["messages"] - size * 0.2) < 1
    assert_close([line["log_scores"] for line in lines], fitted_scores(learned, tested, rule))
    assert_figures(figures, lines)


@pytest.mark.parametrize("method", [("--folds", 3), ("--test-size", 0.3)])
def test_the_seed_fixes_the_split(method):
    first, again, other = (evaluate(DATA, *method, "--seed", seed)[1] for seed in (5, 5, 6))
    assert first == again != other


def test_no_class_gives_its_last_message_to_the_test():
    assert splits.held_out(list("aaab"), 0.99, 0).tolist().count(0) == 2
    assert splits.held_out(list("aaab"), 0.99, 0)[-1] == splits.NEVER_TESTED


def test_a_test_file_is_scored_by_all_of_the_training_files():
    more, tested = messages(40, seed=1), messages(60, seed=2)
    test_file = write(tested, "test.jsonl")
    figures, lines = evaluate(DATA, write(more, "more.jsonl"), "--test-file", test_file)
    assert_close([line["log_scores"] for line in lines], fitted_scores(DATA + more, tested))
    assert_figures(figures, lines)
    assert figures["notes"] == []


def test_a_test_file_with_a_new_class_or_learned_messages_gets_a_warning():
    tested = [*DATA[:3], {"id": DATA[3]["id"], "text": "another message", "label": "new"}]
    figures, lines = evaluate(DATA, "--test-file", write(tested, "test.jsonl"))
    unknown, seen = figures["notes"]
    assert "only in the test file ('new' has 1)" in unknown
    assert "hold 3 of the test messages" in seen
    assert_rates(figures, [each["label"] for each in tested], [line["label"] for line in lines])


def test_a_test_file_of_one_class_has_no_roc_area():
    tested = [each for each in messages(30, seed=1) if each["label"] == "spam"]
    arguments = write(DATA), "--test-file", write(tested, "test.jsonl"), "--rank-by", "roc-area"
    assert json.loads(run("evaluate", *arguments, "--json").stdout)["roc_area"] is None
    assert "spam" in run("evaluate", *arguments, "--report", "report.html").stdout


@pytest.mark.parametrize("rule", ["multinomial", "tfidf-l2"])
def test_fields_alone_equal_gaussian_naive_bayes(rule):
    values = np.random.default_rng(0).normal([[len(label), 0] for label in LABELS])
    data = [
        {"label": label, "fields": {"x": x, "y": y}}
        for label, (x, y) in zip(LABELS, values.tolist(), strict=True)
    ]
    figures, lines = evaluate(data, "--folds", 5, "--rule", rule)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    expected = cross_val_predict(GaussianNB(), values, LABELS, cv=folds, method="predict_proba")
    np.testing.assert_allclose([[*line["probabilities"].values()] for line in lines], expected)
    assert_figures(figures, lines)
