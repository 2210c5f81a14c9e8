# Writes a web server's log, parses it into sessions, and reports on them.
use strict;
use warnings;

my $state = 1;

sub below {
    $state = $state * 48271 % 2147483647;
    return $state % $_[0];
}

for my $day (1 .. 2) {
    my ($log, %sessions, %pages) = ('');
    for my $second (1 .. 18_000) {
        my $query = join '&', map { "key$_=" . 'v' x below(40) } 0 .. below(5);
        $log .= sprintf "user%d %d GET /shelf/%d?%s %d\n", below(6000), $second, below(900), $query, below(50_000);
    }
    for my $line (split /\n/, $log) {
        my ($user, $time, $path, $query, $bytes) = $line =~ /^(\S+) (\d+) GET ([^?]+)\?(\S+) (\d+)$/ or die $line;
        my %parameters = map { split /=/, $_, 2 } split /&/, $query;
        push @{ $sessions{$user} }, { time => $time, path => $path, parameters => \%parameters };
        $pages{$path} += $bytes;
    }
    my $report = join "\n", map { "$_: " . join ' ', map { $_->{path} } @{ $sessions{$_} } } sort keys %sessions;
    my ($busiest) = sort { $pages{$b} <=> $pages{$a} or $a cmp $b } keys %pages;
    print "$day $busiest ", unpack('%32C*', $report), "\n";
}
