"""Eq. 1 to 14 of the paper, transcribed for one pair at a time with no batching and no rearranging.

It reads a network's weights and calls none of its methods. docs/paper.md lists the misprints that it corrects.
"""

import torch
from torch import cat, sigmoid, softmax, tanh

from gtmn.variables import Categorical


def gru(weights, suffix, x, h):
    w_i, w_h, b_i, b_h = (getattr(weights, n + suffix) for n in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
    (x_r, x_z, x_n), (h_r, h_z, h_n) = (w_i @ x + b_i).chunk(3), (w_h @ h + b_h).chunk(3)
    r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    return (1 - z) * tanh(x_n + r * h_n) + z * h


def embed(embedding, words, word):
    index = words.index(word) if word in words else len(words) - 1
    return embedding.weight[index] * embedding.embedding_dim**0.5


def encode(encoder, lexicon, X):
    def run(suffix, words):
        states = [encoder.embedding.weight.new_zeros(encoder.gru.hidden_size)]
        for word in words:
            states.append(
                gru(encoder.gru, suffix, embed(encoder.embedding, lexicon.message_words, word), states[-1])
            )
        return states[1:]

    forward, backward = run("_l0", X), run("_l0_reverse", X[::-1])[::-1]
    return [cat(pair) for pair in zip(forward, backward, strict=True)], cat([forward[-1], backward[0]])


def F(name, lexicon, X, Y, t):
    """The status of a variable after t words, or None in case 2."""
    prefix = [word for word in Y[:t] if word[0].isalnum()]
    if name == "length":
        return min(t, 25)
    if name == "copy_ratio":
        return len((set(prefix) & set(X)) - lexicon.too_common_to_copy) / len(Y)
    if name == "specificity":
        return max(map(lexicon.specificity, prefix), default=0.0)
    return None


def losses(network, scheme, X, Y, M):
    """-log P(Y | X, M) of Eq. 10 and the pair's term of Eq. 13."""
    lexicon, memory = scheme.lexicon, network.memory

    def B(text):
        return memory.codes[memory.row_names["codes"].index(text)]

    def Rep(m, value):  # Eq. 1
        return sigmoid(B(f"{m.name}={value}")) if isinstance(m, Categorical) else value * sigmoid(B(m.name))

    keys = [B(m.name) for m in scheme.variables]  # Eq. 2
    goals = [Rep(m, M[m.name]) for m in scheme.variables]
    values = [torch.zeros_like(key) for key in keys]
    W_g, W_SUB, W_ADD = cat([memory.from_key.weight, memory.from_value.weight, memory.from_state.weight], 1).chunk(
        3
    )
    b_g, b_SUB, b_ADD = memory.from_key.bias.chunk(3)
    U, U_d = memory.read_out.weight, network.attend.weight[0]
    W_s, W_h, b_d = network.attend_state.weight, network.attend_message.weight, network.attend_message.bias
    W_p, b_p = network.output.words.weight, network.output.words.bias

    H, last = encode(network.encoder, lexicon, X)
    s = tanh(network.first_state.weight @ last + network.first_state.bias)
    nll = L_SU = 0
    for t, (previous, y) in enumerate(zip(["", *Y], [*Y, ""], strict=True), 1):
        alpha = softmax(torch.stack([U_d @ tanh(W_s @ s + W_h @ h + b_d) for h in H]), 0)  # Eq. 8
        C = sum(a * h for a, h in zip(alpha, H, strict=True))
        e = embed(network.embedding, lexicon.response_words, previous)
        s = gru(network.gru, "", cat([e, C]), s)
        for i, key in enumerate(keys):
            S = cat([key, values[i], s])
            g = sigmoid(W_g @ S + b_g)  # Eq. 4
            SUB, ADD = sigmoid(W_SUB @ S + b_SUB), sigmoid(W_ADD @ S + b_ADD)  # Eq. 5
            values[i] = values[i] - g * SUB + (1 - g) * ADD  # Eq. 3
        d = [cat([goal - v, goal * v]) for goal, v in zip(goals, values, strict=True)]  # Eq. 6
        a = softmax(torch.stack([s @ (U @ d_i) for d_i in d]), 0)  # Eq. 7
        o = sum(a_i * (U @ d_i) for a_i, d_i in zip(a, d, strict=True))
        p = softmax(W_p @ cat([e, s, o]) + b_p, 0)  # Eq. 9
        nll = nll - p[lexicon.response_words.index(y) if y in lexicon.response_words else -1].log()
        for m, v, goal in zip(scheme.variables, values, goals, strict=True):
            status = F(m.name, lexicon, X, Y, t)
            if status is not None and t <= len(Y):
                L_SU = L_SU + (v - Rep(m, status)).norm()  # Eq. 11
            if status is None and t == len(Y):
                L_SU = L_SU + (v - goal).norm()  # Eq. 12
    return nll, L_SU
