"""The background of docs/background.md by dense algebra, sharing no code with the package."""

import numpy as np
from scipy import linalg, special

SHARES = np.linspace(0.005, 0.995, 100)


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def relationships(X):
    return standardised(X) @ standardised(X).T / X.shape[1]


def restricted_likelihood(K, terms, y, g):
    """Its log up to a constant, and the best linear unbiased prediction of y's mean."""
    precision = linalg.inv(np.eye(len(y)) + g * K)
    information = terms.T @ precision @ terms
    coef = linalg.solve(information, terms.T @ precision @ y)
    errors = y - terms @ coef
    volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(information)[1]
    fit = (len(y) - terms.shape[1]) * np.log(errors @ precision @ errors)
    return (volume - fit) / 2, terms @ coef + g * K @ precision @ errors


def gaussian_posterior(K, terms, y, prior=0.9):
    """The probabilities of no background and of each of `SHARES`, and the mean prediction."""
    fits = [restricted_likelihood(K, terms, y, h / (1 - h)) for h in [0, *SHARES]]
    priors = np.append(1 - prior, np.full(len(SHARES), prior / len(SHARES)))
    weights = special.softmax(np.log(priors) + [evidence for evidence, _ in fits])
    return weights, weights @ [fitted for _, fitted in fits]


def bernoulli_loss(y, eta):
    """The loss, and its gradient and Hessian in the linear predictor."""
    mean = special.expit(eta)
    return np.logaddexp(0, eta).sum() - y @ eta, mean - y, np.diag(mean * (1 - mean))


def poisson_loss(y, eta):
    mean = np.exp(eta)
    return mean.sum() - y @ eta, mean - y, np.diag(mean)


def cox_loss(y, eta):
    """Without ties."""
    times, events = y.T
    at_risk = (times >= times[events > 0, None]) * np.exp(eta)
    shares = at_risk / at_risk.sum(axis=1, keepdims=True)
    loss = np.log(at_risk.sum(axis=1)).sum() - events @ eta
    return loss, shares.sum(axis=0) - events, np.diag(shares.sum(axis=0)) - shares.T @ shares


def multinomial_loss(y, eta):
    """`eta` holds each sample's linear predictors, one for each class, side by side."""
    eta = eta.reshape(len(y), -1)
    means, seen = special.softmax(eta, axis=1), np.eye(eta.shape[1])[y]
    hessian = linalg.block_diag(*(np.diag(mean) - np.outer(mean, mean) for mean in means))
    loss = special.logsumexp(eta, axis=1).sum() - (seen * eta).sum()
    return loss, (means - seen).ravel(), hessian


def laplace_posterior(loss, X, y, noise, n_outputs=1):
    """By Laplace's method in the space of features: the mean share and the linear predictors."""
    p, shares = X.shape[1], SHARES[1::3]
    terms = np.kron(np.column_stack([np.ones(len(X)), standardised(X)]), np.eye(n_outputs))
    coef, evidences, predictors = np.zeros(terms.shape[1]), [], []
    for h in shares:
        # The intercepts' slight ridge settles those that the loss ignores.
        ridges = np.append(1e-6, np.full(p, p * (1 - h) / h / noise)).repeat(n_outputs)
        for _ in range(5):
            value, gradient, hessian = loss(y, terms @ coef)
            hessian = terms.T @ hessian @ terms + np.diag(ridges)
            coef = coef - np.linalg.solve(hessian, terms.T @ gradient + ridges * coef)
        volume = np.log(ridges).sum() - np.linalg.slogdet(hessian)[1]
        evidences.append(volume / 2 - value - ridges @ coef**2 / 2)
        predictors.append(terms @ coef)
    weights = special.softmax(evidences)
    return weights @ shares, (weights @ predictors).reshape(len(X), n_outputs)
