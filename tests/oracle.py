"""scikit-learn's batch fit, which every live model has to equal."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

TOLERANCE = 1e-9


def batch_log_scores(taught, texts, alpha=1.0):
    """Fit on records with `text` and `label`. Returns {label: log score} for each text."""
    vectorizer = CountVectorizer()
    words = vectorizer.fit_transform([record["text"] for record in taught])
    model = MultinomialNB(alpha=alpha).fit(words, [record["label"] for record in taught])
    scores = model.predict_joint_log_proba(vectorizer.transform(texts))
    return [dict(zip(model.classes_.tolist(), row, strict=True)) for row in scores.tolist()]


def assert_close(actual, expected):
    """Two lists of {label: log score} have the same labels, and scores within the tolerance."""
    assert expected, "there is nothing to compare"
    assert [sorted(scores) for scores in actual] == [sorted(scores) for scores in expected]
    np.testing.assert_allclose(_flat(actual), _flat(expected), rtol=0, atol=TOLERANCE)


def assert_equals_batch_fit(classifier, taught, texts, alpha=1.0):
    actual = [prediction.log_scores for prediction in classifier.predict_many(texts)]
    assert_close(actual, batch_log_scores(taught, texts, alpha))


def _flat(rows):
    return [scores[label] for scores in rows for label in sorted(scores)]
