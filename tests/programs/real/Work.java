import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.zip.CRC32;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

public class Work {
    /** Direct buffers and zlib's state come from malloc. */
    static long roundTrip(Random random) throws Exception {
        ByteBuffer plain = ByteBuffer.allocateDirect(1 + random.nextInt(1 << (8 + random.nextInt(11))));
        while (plain.hasRemaining()) plain.put((byte) random.nextInt(7));
        ByteBuffer packed = ByteBuffer.allocateDirect(plain.capacity() + 64);
        Deflater deflater = new Deflater(1);
        deflater.setInput(plain.flip());
        deflater.finish();
        deflater.deflate(packed);
        deflater.end();
        Inflater inflater = new Inflater();
        inflater.setInput(packed.flip());
        inflater.inflate(plain.clear());
        inflater.end();
        CRC32 sum = new CRC32();
        sum.update(plain.flip());
        return sum.getValue();
    }

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    /** The JVM turns faults into these two exceptions. */
    static int faults() {
        int caught = 0;
        for (int round = 0; round < 20000; round++) {
            try {
                (round % 5000 == 0 ? null : "text").length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            return recurse(0);
        } catch (StackOverflowError expected) {
            return caught;
        }
    }

    public static void main(String[] arguments) throws Exception {
        int rounds = Integer.parseInt(arguments[0]);
        var tasks = new ArrayList<FutureTask<String>>();
        for (int seed = 0; seed < 8; seed++) {
            Random random = new Random(seed);
            var task = new FutureTask<>(() -> {
                long sum = 0;
                for (int round = 0; round < rounds; round++) sum += roundTrip(random);
                return sum + " " + faults();
            });
            tasks.add(task);
            new Thread(task).start();
        }
        for (var task : tasks) System.out.println(task.get());
        System.gc();
        System.out.println(new ProcessBuilder("true").start().waitFor());
    }
}
