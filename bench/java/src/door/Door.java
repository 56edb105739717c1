import io.weirgate.Decision;
import io.weirgate.Limiter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Prints one caller's microseconds for each request. It takes the arguments of bench/src/door.rs. */
final class Door {
    private final Limiter limiter;
    private final List<Map<String, String>> requests;
    /** Null unless every request is only a user. */
    private final List<String> users;
    private final Map<String, Long> settlement;
    private final boolean waits;
    private final boolean mustAdmit;
    private int next;

    private Door(String[] arguments) throws IOException {
        waits = arguments[0].equals("wait");
        limiter = Limiter.of(Path.of(arguments[1]));
        requests = Files.readAllLines(Path.of(arguments[2])).stream()
                .map(line -> pairs(line.split("\t"), Function.identity())).toList();
        boolean areUsers = requests.stream().allMatch(request -> request.size() == 1 && request.containsKey("user"));
        users = areUsers ? requests.stream().map(request -> request.get("user")).toList() : null;
        mustAdmit = arguments[3].equals("admitted");
        settlement = pairs(Arrays.copyOfRange(arguments, 6, arguments.length), Long::valueOf);
    }

    /** Makes the first requests, warms up, and times one round. */
    public static void main(String[] arguments) throws IOException, InterruptedException {
        Door door = new Door(arguments);
        door.send(Math.min(door.requests.size(), 1000));
        door.round(Long.parseLong(arguments[4]));
        System.out.println(door.round(Long.parseLong(arguments[5])));
    }

    private static <T> Map<String, T> pairs(String[] words, Function<String, T> read) {
        Map<String, T> pairs = new HashMap<>();
        for (int index = 0; index < words.length; index += 2) {
            pairs.put(words[index], read.apply(words[index + 1]));
        }
        return pairs;
    }

    private Decision decide(int index) throws InterruptedException {
        if (waits) {
            return limiter.wait(users.get(index));
        }
        return users == null ? limiter.check(requests.get(index)) : limiter.check(users.get(index));
    }

    private void send(int count) throws InterruptedException {
        for (int sent = 0; sent < count; sent++) {
            Decision decision = decide(next++ % requests.size());
            String ticket = decision.ticket().orElse(null);
            if (mustAdmit && !decision.allowed() || ticket != null && !limiter.settle(ticket, settlement)) {
                throw new IllegalStateException("a request was refused, or its ticket was not open");
            }
        }
    }

    private double round(long milliseconds) throws InterruptedException {
        long started = System.nanoTime();
        int first = next;
        while (System.nanoTime() - started < milliseconds * 1_000_000) {
            send(20);
        }
        return (System.nanoTime() - started) / 1000.0 / (next - first);
    }
}
