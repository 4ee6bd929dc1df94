import sys
from concurrent.futures import ThreadPoolExecutor

from sifivits.text.frontends.espeak import EspeakFrontend

TEXT = "Information station nation"


def test_two_threads_with_two_languages_get_their_own_phonemes():
    frontends = [EspeakFrontend("en-us"), EspeakFrontend("de")]
    expected = [{tuple(frontend.phonemize(TEXT))} for frontend in frontends]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # so that the threads take turns inside a call
    try:
        with ThreadPoolExecutor(2) as pool:
            found = pool.map(lambda x: {tuple(x.phonemize(TEXT)) for _ in range(500)}, frontends)
            assert list(found) == expected
    finally:
        sys.setswitchinterval(interval)
