"""The tables `games` and `vulnerable`."""

from tests.support.result_rows import get_best_rows, get_single_row


def test_worst_tenth_fpr_stays_near_alpha_only_in_the_attacks_game():
    games = get_best_rows("games").query("reading == 'paper'")
    assert get_single_row(games, attack="S", game="fixed_record").worst_tenth > 0.2
    assert get_single_row(games, attack="R", game="fixed_record").worst_tenth < 0.1
    assert get_single_row(games, attack="R", game="fixed_record_and_data").worst_tenth > 0.15
    assert get_single_row(games, attack="L", game="fixed_record_and_data").worst_tenth < 0.15


def test_only_r_group_has_higher_attack_l_auc_than_random_group():
    groups = get_best_rows("vulnerable").query("reading == 'paper'").set_index("group")
    assert groups.estimate["only_r"] > groups.estimate["random"] > 0.8
    assert (groups.records["random"], groups.measured["random"]) == (1000, 200)
