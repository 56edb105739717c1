import io.weirgate.Limiter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Prints one caller's microseconds for each decision, in the last of three rounds. */
final class Door {
    private Door() {
    }

    /** Takes a policy file and a file of keys. */
    public static void main(String[] arguments) throws IOException {
        Limiter limiter = Limiter.of(Path.of(arguments[0]));
        List<String> keys = Files.readAllLines(Path.of(arguments[1]));
        double figure = 0;
        int next = 0;
        for (int round = 0; round < 3; round++) {
            long started = System.nanoTime();
            int first = next;
            while (System.nanoTime() - started < 150_000_000) {
                for (int call = 0; call < 50; call++) {
                    limiter.check(keys.get(next++ % keys.size()));
                }
            }
            figure = (System.nanoTime() - started) / 1000.0 / (next - first);
        }
        System.out.println(figure);
    }
}
