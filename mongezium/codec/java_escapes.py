"""The characters from U+007F on that the Java driver escapes. `native/src/java_escapes.rs` has the same list.

They are Unicode 15.0's (Java 21's) marks, modifier letters, line separators and the categories C*. `unicodedata` would
do, except that it follows Python's version, and a record key must never change.
"""

import re

_RANGES = """
007f-009f 00ad 02b0-02c1 02c6-02d1 02e0-02e4 02ec 02ee 0300-036f 0374 0378-037a 0380-0383 038b 038d 03a2 0483-0489
0530 0557-0559 058b-058c 0590-05bd 05bf 05c1-05c2 05c4-05c5 05c7-05cf 05eb-05ee 05f5-0605 0610-061a 061c 0640
064b-065f 0670 06d6-06dd 06df-06e8 06ea-06ed 070e-070f 0711 0730-074c 07a6-07b0 07b2-07bf 07eb-07f5 07fa-07fd
0816-082f 083f 0859-085d 085f 086b-086f 088f-089f 08c9-0903 093a-093c 093e-094f 0951-0957 0962-0963 0971 0981-0984
098d-098e 0991-0992 09a9 09b1 09b3-09b5 09ba-09bc 09be-09cd 09cf-09db 09de 09e2-09e5 09fe-0a04 0a0b-0a0e 0a11-0a12
0a29 0a31 0a34 0a37 0a3a-0a58 0a5d 0a5f-0a65 0a70-0a71 0a75 0a77-0a84 0a8e 0a92 0aa9 0ab1 0ab4 0aba-0abc 0abe-0acf
0ad1-0adf 0ae2-0ae5 0af2-0af8 0afa-0b04 0b0d-0b0e 0b11-0b12 0b29 0b31 0b34 0b3a-0b3c 0b3e-0b5b 0b5e 0b62-0b65
0b78-0b82 0b84 0b8b-0b8d 0b91 0b96-0b98 0b9b 0b9d 0ba0-0ba2 0ba5-0ba7 0bab-0bad 0bba-0bcf 0bd1-0be5 0bfb-0c04 0c0d
0c11 0c29 0c3a-0c3c 0c3e-0c57 0c5b-0c5c 0c5e-0c5f 0c62-0c65 0c70-0c76 0c81-0c83 0c8d 0c91 0ca9 0cb4 0cba-0cbc
0cbe-0cdc 0cdf 0ce2-0ce5 0cf0 0cf3-0d03 0d0d 0d11 0d3b-0d3c 0d3e-0d4d 0d50-0d53 0d57 0d62-0d65 0d80-0d84 0d97-0d99
0db2 0dbc 0dbe-0dbf 0dc7-0de5 0df0-0df3 0df5-0e00 0e31 0e34-0e3e 0e46-0e4e 0e5c-0e80 0e83 0e85 0e8b 0ea4 0ea6 0eb1
0eb4-0ebc 0ebe-0ebf 0ec5-0ecf 0eda-0edb 0ee0-0eff 0f18-0f19 0f35 0f37 0f39 0f3e-0f3f 0f48 0f6d-0f84 0f86-0f87
0f8d-0fbd 0fc6 0fcd 0fdb-0fff 102b-103e 1056-1059 105e-1060 1062-1064 1067-106d 1071-1074 1082-108d 108f 109a-109d
10c6 10c8-10cc 10ce-10cf 10fc 1249 124e-124f 1257 1259 125e-125f 1289 128e-128f 12b1 12b6-12b7 12bf 12c1 12c6-12c7
12d7 1311 1316-1317 135b-135f 137d-137f 139a-139f 13f6-13f7 13fe-13ff 169d-169f 16f9-16ff 1712-171e 1732-1734
1737-173f 1752-175f 176d 1771-177f 17b4-17d3 17d7 17dd-17df 17ea-17ef 17fa-17ff 180b-180f 181a-181f 1843 1879-187f
1885-1886 18a9 18ab-18af 18f6-18ff 191f-193f 1941-1943 196e-196f 1975-197f 19ac-19af 19ca-19cf 19db-19dd 1a17-1a1d
1a55-1a7f 1a8a-1a8f 1a9a-1a9f 1aa7 1aae-1b04 1b34-1b44 1b4d-1b4f 1b6b-1b73 1b7f-1b82 1ba1-1bad 1be6-1bfb 1c24-1c3a
1c4a-1c4c 1c78-1c7d 1c89-1c8f 1cbb-1cbc 1cc8-1cd2 1cd4-1ce8 1ced 1cf4 1cf7-1cf9 1cfb-1cff 1d2c-1d6a 1d78 1d9b-1dff
1f16-1f17 1f1e-1f1f 1f46-1f47 1f4e-1f4f 1f58 1f5a 1f5c 1f5e 1f7e-1f7f 1fb5 1fc5 1fd4-1fd5 1fdc 1ff0-1ff1 1ff5 1fff
200b-200f 2028-202e 2060-206f 2071-2073 207f 208f-209f 20c1-20ff 218c-218f 2427-243f 244b-245f 2b74-2b75 2b96
2c7c-2c7d 2cef-2cf1 2cf4-2cf8 2d26 2d28-2d2c 2d2e-2d2f 2d68-2d6f 2d71-2d7f 2d97-2d9f 2da7 2daf 2db7 2dbf 2dc7 2dcf
2dd7 2ddf-2dff 2e2f 2e5e-2e7f 2e9a 2ef4-2eff 2fd6-2fef 2ffc-2fff 3005 302a-302f 3031-3035 303b 3040 3097-309a
309d-309e 30fc-30fe 3100-3104 3130 318f 31e4-31ef 321f a015 a48d-a48f a4c7-a4cf a4f8-a4fd a60c a62c-a63f a66f-a672
a674-a67d a67f a69c-a69f a6f0-a6f1 a6f8-a6ff a717-a71f a770 a788 a7cb-a7cf a7d2 a7d4 a7da-a7f4 a7f8-a7f9 a802 a806
a80b a823-a827 a82c-a82f a83a-a83f a878-a881 a8b4-a8cd a8da-a8f1 a8ff a926-a92d a947-a95e a97d-a983 a9b3-a9c0
a9ce-a9cf a9da-a9dd a9e5-a9e6 a9ff aa29-aa3f aa43 aa4c-aa4f aa5a-aa5b aa70 aa7b-aa7d aab0 aab2-aab4 aab7-aab8
aabe-aabf aac1 aac3-aada aadd aaeb-aaef aaf3-ab00 ab07-ab08 ab0f-ab10 ab17-ab1f ab27 ab2f ab5c-ab5f ab69 ab6c-ab6f
abe3-abea abec-abef abfa-abff d7a4-d7af d7c7-d7ca d7fc-f8ff fa6e-fa6f fada-faff fb07-fb12 fb18-fb1c fb1e fb37 fb3d
fb3f fb42 fb45 fbc3-fbd2 fd90-fd91 fdc8-fdce fdd0-fdef fe00-fe0f fe1a-fe2f fe53 fe67 fe6c-fe6f fe75 fefd-ff00 ff70
ff9e-ff9f ffbf-ffc1 ffc8-ffc9 ffd0-ffd1 ffd8-ffd9 ffdd-ffdf ffe7 ffef-fffb fffe-ffff
10000-10ffff
"""
ESCAPED = re.compile("[" + re.sub(r"(\w+)\s*", lambda found: chr(int(found[1], 16)), _RANGES.strip()) + "]")
