"""The attacks, as pure array functions.

Inputs are logit margins: a higher margin means a lower loss. Outputs are scores: lower means
member. A record that an attack cannot score gets NaN; the analysis counts and excludes it.
"""
