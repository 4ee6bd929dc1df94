"""What a voice is made to say, so that our predictors can learn its timing and pitch."""

import itertools
import random
from collections.abc import Iterator

# espeak reads these by the rules of any language that is written in Latin letters.
SENTENCES = """\
The kettle had boiled twice before anyone thought of making tea.
Would you rather walk along the river, or take the early train?
She measured the garage, and found that it was just a little too short.
Nobody in the village could remember a colder winter.
Put the yellow cushions on the chair by the window, please.
When the music stopped, the children rushed out into the yard.
How much does a bag of oranges usually cost here?
His brother repairs old clocks, and enjoys every minute of it.
I thought the bridge was closed, but the driver knew better.
A thin smoke rose from the chimney of the farthest house.
Look out, the ladder is slipping!
We should have asked for directions an hour ago.
The judge read the letter slowly, then folded it and smiled.
There is fresh bread, some cheese, and half a jar of honey.
Why did they choose such a noisy place for the meeting?
By the end of August the fields had turned from green to gold.
It was a pleasure to hear your voice again.
Each of the boys carried a rope, a lamp, and a pair of gloves.
Yes, that will do.
The engine coughed, shook, and finally began to run.
If the weather holds, we can reach the harbour by Thursday.
My neighbour grows beans and potatoes behind the church.
Is this the only copy of the map?
They argued about the television for most of the evening.
An owl called from somewhere deep among the pines.
You must not open the oven while the cake is rising.
Her explanation was careful, honest, and far too long.
After supper he wrote three pages and threw two of them away.
The museum is free on Sundays; on other days, it is expensive.
What a wonderful idea!
Several passengers were still asleep when the ship arrived.
I have never seen a bird with such enormous wings.
Good morning, and thank you all for coming.
The price of coal has doubled since the beginning of the year.
He pushed the heavy door, but it would not move an inch.
Could you show me where the photographs were taken?
Although she was tired, she stayed to help with the dishes.
A good teacher listens more often than she speaks.
These shoes belong to the man who lives upstairs.
No, not yet.
Under the snow, the first flowers were already growing.
The committee will publish its decision next month.
Something small and brown ran across the kitchen floor.
Our guide pointed to a narrow path between the rocks.
Do you think that the others will be angry with us?
With a sharp knife, cut the onion into very thin rings.
The library was quiet, except for the ticking of the pipes.
Everyone laughed, and for a moment the danger was forgotten.
""".splitlines()


def practice_texts() -> Iterator[str]:
    """Without end: the sentences, then halves of them joined anew, and numbers.

    espeak says numbers in the voice's own language, whatever its script.
    """
    yield from SENTENCES
    draw = random.Random(0)
    for turn in itertools.count():
        if turn % 4:
            first, second = (sentence.split() for sentence in draw.sample(SENTENCES, 2))
            yield " ".join([*first[: len(first) // 2], *second[len(second) // 2 :]])
        else:
            yield f"{draw.randrange(100)}, {draw.randrange(3000)}{draw.choice('..?')}"
