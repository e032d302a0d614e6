import pytest

from minibert.text.coverage import can_read, lost_share
from minibert.text.learning import learn_tokenizer
from tests.text.test_wordpiece import tokenizer_of

FOREIGN = {
    "chinese": ["快递太慢了，包装也坏了。", "我对这个产品非常满意，还会再买。"],  # noqa: RUF001
    "russian": ["Доставка пришла слишком поздно.", "Коробка была повреждена."],
    "hindi": ["सामान बहुत देर से आया।", "मुझे यह फूल पसंद है।"],
    "thai": ["ส่งของช้ามากและกล่องก็เสียหาย"],
    "korean": ["배송이 너무 늦었고 상자가 망가졌어요."],
    "vietnamese": ["Giao hàng quá chậm và hộp bị hỏng."],
    "german": ["Die Lieferung kam viel zu spät.", "Leider funktioniert der Akku nicht mehr.", "Das Buch ist schlecht."],
}
ENGLISH = [
    "Zoë Müller",
    "Zbigniew Brzezinski met Recep Tayyip Erdoğan",
    "omg sooo gooood 😂😂 cant wait 4 tmrw https://t.co/xYz12 @kqzx_9",
    "plz help my acount is lockd and i cant recieve teh pasword",
    "Pt has dyspnea, hx of afib and copd, on warfarin and metoprolol, afebrile",
    "The restaurant is called 北京烤鸭, and it was the best meal of our whole trip.",
    "WHOLESALE PRICES SLUMP AMID WORRIES OVER TARIFFS",
    "",
]


@pytest.mark.parametrize("language", FOREIGN)
def test_only_the_multilingual_vocabulary_reads_other_languages(language):
    texts = FOREIGN[language]
    assert lost_share(tokenizer_of("bert-tiny"), texts) > 0.5
    assert not can_read(tokenizer_of("bert-base-cased"), texts)
    assert can_read(tokenizer_of("bert-base-multilingual-cased"), texts)


@pytest.mark.parametrize("model", ["bert-tiny", "bert-base-cased"])
def test_english_of_any_kind_can_be_read(model):
    assert can_read(tokenizer_of(model), ENGLISH)
    assert [text for text in ENGLISH if not can_read(tokenizer_of(model), [text])] == []
    assert lost_share(tokenizer_of(model), []) == 0


def test_the_sample_spans_the_texts_and_takes_pairs_and_words():
    english, russian = "The parcel came much too late.", FOREIGN["russian"][0]
    assert lost_share(tokenizer_of("bert-tiny"), [english] * 5000 + [russian] * 5000) == pytest.approx(0.5, abs=0.05)
    assert not can_read(tokenizer_of("bert-tiny"), [(english * 100, russian * 100)])
    assert not can_read(tokenizer_of("bert-tiny"), [russian.split()])


def test_a_small_vocabulary_is_not_blamed_for_small_pieces():
    assert can_read(learn_tokenizer(FOREIGN["german"], 60), FOREIGN["german"])
