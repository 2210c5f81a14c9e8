<?php
// Builds, parses and transforms XML and multibyte text, and prints digests of the results.

$document = new DOMDocument('1.0', 'UTF-8');
$list = $document->appendChild($document->createElement('list'));
for ($n = 0; $n < (int) $argv[1]; $n++) {
    $item = $list->appendChild($document->createElement('item', str_repeat("żółw $n 亀 ", 1 + $n % 17)));
    $item->setAttribute('group', (string) ($n % 13));
}
$xml = $document->saveXML();
echo 'dom ', (new DOMXPath($document))->query('//item[@group=5]')->length, ' ', sha1($xml), "\n";

$parser = xml_parser_create();
xml_parse_into_struct($parser, $xml, $events);
echo 'xml ', count($events), "\n";

$digest = hash_init('sha1');
foreach (simplexml_load_string($xml)->item as $item) {
    $text = mb_ereg_replace('[0-9]+', '<\\0>', mb_strtoupper((string) $item));
    hash_update($digest, mb_convert_encoding($text, 'UTF-16BE', 'UTF-8'));
}
echo 'mbstring ', hash_final($digest), "\n";
