import unittest

from archive import names, places, sizes


class Archive(unittest.TestCase):
    def test_names(self):
        self.assertEqual(names.extension("scan.PDF"), ".pdf")

    def test_places(self):
        self.assertEqual(places.folder_name("2024/may/scan.pdf"), "may")

    def test_sizes(self):
        self.assertFalse(sizes.is_empty(__file__))
