"""Model-written chats on five topics of four turns each, with no phrase such as "new topic"."""

ENGLISH = """
My sourdough keeps coming out dense.|The starter may be weak. Feed it twice a day.
I only have rye flour at home.|Rye ferments quickly, so it suits a starter well.
The kitchen gets cold at night.|Put the jar in the oven with the light on.
My grandmother used a clay pot.|Clay holds steam, which gives a fine crust.
I need a cheap flight to Lisbon in March.|Midweek departures cost the least.
My sister hates early mornings.|There is an evening flight on Wednesdays.
We each carry a big suitcase.|Checked bags add about forty euros.
Where should we stay?|Alfama is central, and quiet at night.
Hi! My knee hurts after running.|Rest for a week, and ice the knee.
Stairs are the worst part.|Pain on stairs points to the kneecap.
My shoes are three years old.|Worn soles absorb less shock.
Swimming feels fine.|Swim until the pain has gone.
Help me write a cover letter for a library job.|Open with why the library matters to you.
I worked in a bookshop for six years.|Lead with the customers that you advised.
The deadline is Friday.|Draft it tonight and reread it tomorrow.
My old manager offered a reference.|Name her in the last paragraph.
How do I stop my cat from scratching the sofa?|Put a scratching post beside the sofa.
She ignores every toy.|Rub some catnip into the post.
The fabric is velvet.|Cover the corners with a throw for now.
My neighbour suggested lemon spray.|Most cats dislike citrus, so try a little.
"""
CHINESE = """
红烧牛肉面怎么做？|先把牛肉焯水，再加香料炖两个小时，最后煮面。
家里只有高压锅|上汽以后压四十分钟就够了。
请问用哪个部位比较好？|牛腩最合适，肥瘦相间。
孩子吃不了辣|豆瓣酱换成黄豆酱就行。
我想下个月去云南旅游|大理和丽江都适合，建议安排六天。
爸妈年纪大，怕高原反应|大理海拔低一些，先住两天适应。
有没有便宜点的住处？|古城外的客栈一晚两百左右。
当地天气如何？|早晚凉，带一件外套。
你好，我跑步以后膝盖疼|先休息一周，每天冰敷。
上下楼梯最明显|可能是髌骨的问题，少做深蹲。
鞋子穿了三年|鞋底磨损后缓冲变差，该换了。
请问要去医院拍片吗？|两周不见好就去骨科。
我需要写一封求职信，应聘图书馆|开头写清楚岗位和动机。
之前在书店干过六年|重点写给顾客荐书的经历。
周五就截止|今晚写初稿，明天再改。
老店长愿意当推荐人|在结尾留下她的联系方式。
猫总抓沙发，我想治治|在沙发旁边放一个猫抓板。
玩具统统不理|撒一点猫薄荷试试。
面料是丝绒的|先用毯子盖住边角。
邻居建议喷柠檬水|多数猫讨厌柑橘味，可以少量试用。
"""


def texts(chat):
    return [text for line in chat.strip().split("\n") for text in line.split("|")]
