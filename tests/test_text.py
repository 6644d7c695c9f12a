from surg.text import natural_key


def test_names_sort_as_people_expect():
    names = ["9", "10", "Alice1", "ann", "Bob1", "T2", "t2b", "T10", "T²"]
    backwards = names[::-1]
    assert sorted(backwards, key=natural_key) == names
