"""Running `evaluate`, and what scikit-learn says of the same messages."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

from nbstream.cli import main

PIPELINES = {
    "multinomial": (CountVectorizer, MultinomialNB),
    "binary": (lambda: CountVectorizer(binary=True), MultinomialNB),
    "bernoulli": (CountVectorizer, BernoulliNB),
    "complement": (CountVectorizer, ComplementNB),
    "tfidf": (lambda: TfidfVectorizer(norm=None), MultinomialNB),
    "tfidf-l2": (TfidfVectorizer, MultinomialNB),
}


def messages(count, labels=("ham", "spam", "news"), seed=0):
    """Classes of unequal size that overlap, and in each message a word that no other has."""
    rng = random.Random(seed)
    made = []
    for number in range(count):
        [place] = rng.choices(range(len(labels)), range(len(labels) + 1, 1, -1))
        words = [f"w{int(rng.gauss(3 * place, 6))}".replace("-", "m") for _ in range(20)]
        text = " ".join([*words[: rng.randint(6, 20)], f"only{seed}x{number}"])
        made.append({"id": f"{seed}-{number}", "text": text, "label": labels[place]})
    return made


def write(records, name="data.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(each)}\n" for each in records), encoding="utf-8")
    return name


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def evaluate(records, *arguments):
    """The figures, and the lines of --scores."""
    result = run("evaluate", write(records), *arguments, "--json", "--scores", "scores.jsonl")
    lines = Path("scores.jsonl").read_bytes().splitlines()
    return json.loads(result.stdout), list(map(json.loads, lines))


def fitted_scores(learned, tested, rule="multinomial", alpha=1.0):
    vectorizer, model = PIPELINES[rule][0](), PIPELINES[rule][1](alpha=alpha)
    words = vectorizer.fit_transform([each["text"] for each in learned])
    model.fit(words, [each["label"] for each in learned])
    scores = model.predict_joint_log_proba(vectorizer.transform([each["text"] for each in tested]))
    return [dict(zip(model.classes_.tolist(), row, strict=True)) for row in scores.tolist()]


def assert_rates(figures, truth, predicted, beta=1.0):
    labels = sorted({*truth, *predicted} - {None})
    predicted = [label or "(none)" for label in predicted]
    assert list(figures["classes"]) == labels
    assert figures["messages"] == len(truth)
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted), abs=1e-12)
    for average in (None, "macro", "micro"):
        expected = metrics.precision_recall_fscore_support(
            truth, predicted, beta=beta, labels=labels, average=average, zero_division=0
        )
        rows = [figures[average]] if average else figures["classes"].values()
        for name, values in zip(("precision", "recall", "f_score"), expected, strict=False):
            assert [row[name] for row in rows] == pytest.approx(np.ravel(values), abs=1e-12)


def assert_figures(figures, lines, beta=1.0):
    """Every figure is what scikit-learn makes of these lines of --scores."""
    truth, predicted = ([line[key] for line in lines] for key in ("true_label", "label"))
    assert_rates(figures, truth, predicted, beta)
    labels = list(figures["classes"])
    matrix = metrics.confusion_matrix(truth, predicted, labels=labels).tolist()
    assert [list(row.values()) for row in figures["confusion"].values()] == matrix

    chances = np.array([[line["probabilities"][label] for label in labels] for line in lines])
    for label, column in zip(labels, chances.T, strict=True):
        own, actual = np.array(truth) == label, figures["classes"][label]
        assert actual["messages"] == own.sum()
        assert actual["roc_area"] == pytest.approx(metrics.roc_auc_score(own, column))
        assert actual["average_precision"] == pytest.approx(
            metrics.average_precision_score(own, column)
        )
    chances = chances[:, 1] if len(labels) == 2 else chances
    assert figures["roc_area"] == pytest.approx(
        metrics.roc_auc_score(truth, chances, multi_class="ovr")
    )
