import itertools
import unicodedata

import pytest

from minibert import MinibertError, MinibertWarning, Tagger
from minibert.text.coverage import can_read, checked_chunks, lost_share, warn_if_unreadable
from minibert.text.learning import learn_tokenizer
from tests.support import FAST, tiny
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
    "ACME LTD <ACML> LIFTS PAYOUT Qtly divs 12 cts vs 11 cts , net 4 mln dlrs , shr 9 pct",
    "NHTSA , OSHA , FDIC , CFTC , NLRB sign accord",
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
    for texts in ([english] * 5000 + [russian] * 5000, [english, russian] * 5000):
        assert lost_share(tokenizer_of("bert-tiny"), texts) == pytest.approx(0.5, abs=0.12)
    assert not can_read(tokenizer_of("bert-tiny"), [(english * 100, russian * 100)])
    assert not can_read(tokenizer_of("bert-tiny"), [russian.split()])


def test_a_small_vocabulary_is_not_blamed_for_small_pieces():
    assert can_read(learn_tokenizer(FOREIGN["german"], 60), FOREIGN["german"])


def test_english_is_lost_to_a_vocabulary_without_its_letters():
    with pytest.warns(MinibertWarning, match="made for its language$"):
        warn_if_unreadable(learn_tokenizer(FOREIGN["russian"], 60), ["The parcel came much too late"])


def test_combining_accents_are_reported_where_they_change_the_tokens():
    decomposed = unicodedata.normalize("NFD", "Zoë Müller has lived in the middle of Berlin for a very long time.")
    with pytest.warns(MinibertWarning, match=r"20\.0% of the text is lost.*NFC"):
        warn_if_unreadable(tokenizer_of("bert-base-cased"), [decomposed])
    assert not warn_if_unreadable(tokenizer_of("bert-base-cased"), [unicodedata.normalize("NFC", decomposed)])
    assert not warn_if_unreadable(tokenizer_of("bert-tiny"), [decomposed])


def test_an_endless_stream_warns_once_where_the_language_changes():
    texts = itertools.chain(["a dog"] * 4096, itertools.cycle(FOREIGN["hindi"]))
    with pytest.warns(MinibertWarning, match="of texts 4,097 to 8,192 is lost") as caught:
        list(itertools.islice(checked_chunks(tokenizer_of("bert-tiny"), texts), 3))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda bert, text: bert.embed([text]),
        lambda bert, text: bert.batch([text]),
        lambda bert, text: bert.fill_mask(text),
        lambda bert, text: bert.fill_mask_by_layer(text),
        lambda bert, text: bert.next_sentence(text, text),
        lambda bert, text: bert.trace(text),
        lambda bert, text: bert.inspect(text),
        lambda bert, text: bert.activations([text], "layers.0.output"),
    ],
)
def test_each_way_to_use_bert_says_once_how_much_is_lost(bert, call):
    with pytest.warns(MinibertWarning, match=r"\d\d% of the text is lost.*bert-base-multilingual-cased") as caught:
        call(bert, "Доставка пришла слишком [MASK].")
    assert len(caught) == 1


def test_the_estimators_and_commands_say_once_how_much_is_lost(classifier, cli):
    texts = FOREIGN["russian"]
    words = [text.split()[:3] for text in texts]
    tagger = Tagger(**FAST | {"epochs": 1})
    for call in (
        lambda: tiny(epochs=1).fit(texts, ["late", "broken"]),
        lambda: classifier.predict(texts),
        lambda: classifier.evaluate(texts, ["city", "food"]),
        lambda: classifier.inspect(texts[0]),
        lambda: classifier.trace(texts[0]),
        lambda: tagger.fit(words, [["B-THING", "O", "O"]] * 2),
        lambda: tagger.entities(texts[0]),
    ):
        with pytest.warns(MinibertWarning) as caught:
            call()
        assert sum("text is lost to this model" in str(warning.message) for warning in caught) == 1
    assert "of the text is lost" in cli("tokenize", texts[0], "--model", "bert-tiny").err


def test_a_classifier_takes_no_list_for_a_pair(classifier):
    with pytest.raises(MinibertError, match="a list is many texts"):
        classifier.patching([["dog", "cat"]], [["soup", "rice"]], lambda trace: trace.class_logits[0])


def test_short_texts_that_are_lost_count_among_long_ones_that_are_not():
    english = ["The parcel came much too late, and the box that it came in was torn open at one end."]
    tokenizer = tokenizer_of("bert-tiny")
    assert not can_read(tokenizer, english * 60 + FOREIGN["chinese"] * 20)
    with pytest.warns(MinibertWarning, match="20% of the rows in the text are mostly lost"):
        warn_if_unreadable(tokenizer, english * 80 + FOREIGN["chinese"] * 10)
    assert not warn_if_unreadable(tokenizer, ENGLISH * 10)
